//! A thin JSON client for one API server, which finds any kind through discovery.

use std::{error::Error, fmt, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http::{Method, Request, header};
use kube::{Client, Config, config::Kubeconfig};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{runtime, wait::within};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a kind may take to appear after its CRD is applied.
const DISCOVERY_LAG: Duration = Duration::from_secs(15);
const AGGREGATED_DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A refusal by an API server.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl ApiError {
    /// The HTTP status behind `error`, if it is a refusal.
    pub fn code_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl Error for ApiError {}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    resources: Arc<Mutex<Vec<Resource>>>,
}

impl Api {
    pub async fn from_kubeconfig(kubeconfig: &str) -> Result<Self> {
        let kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
        Self::new(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?)
    }

    pub fn new(mut config: Config) -> Result<Self> {
        config.proxy_url = None;
        config.default_retry = false;
        config.disable_compression = true;
        let _runtime = runtime::enter();
        Ok(Self {
            client: config.try_into()?,
            resources: Arc::default(),
        })
    }

    pub async fn get_text(&self, path: &str) -> Result<String> {
        self.send(Request::get(path).body(Vec::new())?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(serde_json::from_str(&self.get_text(path).await?)?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.write(Method::POST, path, "application/json", body)
            .await
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.write(Method::PATCH, path, "application/merge-patch+json", patch)
            .await
    }

    pub async fn apply(&self, path: &str, object: &Value) -> Result<Value> {
        let path = format!("{path}?fieldManager=sandbox&force=true");
        self.write(Method::PATCH, &path, "application/apply-patch+yaml", object)
            .await
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.send(Request::delete(path).body(Vec::new())?).await?;
        Ok(())
    }

    async fn write(&self, method: Method, path: &str, format: &str, body: &Value) -> Result<Value> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, format)
            .body(serde_json::to_vec(body)?)?;
        Ok(serde_json::from_str(&self.send(request).await?)?)
    }

    async fn send(&self, mut request: Request<Vec<u8>>) -> Result<String> {
        let description = format!("{} {}", request.method(), request.uri());
        // It becomes the field manager of writes that name none.
        let agent = header::HeaderValue::from_static("sandbox");
        request.headers_mut().insert(header::USER_AGENT, agent);
        let client = self.client.clone();
        let reply: Result<String> = runtime::spawn(async move {
            let attempt =
                || tokio::time::timeout(REQUEST_TIMEOUT, client.request_text(request.clone()));
            let mut reply = attempt().await?;
            // The server and kube's pool both end a connection after 90 idle seconds, so the server
            // may close one just as the pool uses it again.
            if matches!(reply, Err(kube::Error::Service(_))) {
                reply = attempt().await?;
            }
            match reply {
                Err(kube::Error::Api(status)) => Err(ApiError {
                    code: status.code,
                    message: status.message,
                })?,
                reply => Ok(reply?),
            }
        })
        .await?;
        reply.context(description)
    }

    /// The path of a kind's collection. `kind` is `Kind` or `Kind.group`; without `api_version`,
    /// the preferred version is used.
    pub async fn collection(
        &self,
        api_version: Option<&str>,
        kind: &str,
        namespace: &str,
    ) -> Result<String> {
        let lookup = || self.known_collection(api_version, kind, namespace);
        if let Some(path) = lookup() {
            return Ok(path);
        }
        within(DISCOVERY_LAG)
            .eventually(&format!("the kind {kind} is served"), || async {
                let resources = self.discover().await?;
                *self.resources.lock() = resources;
                lookup().context("not in discovery")
            })
            .await
    }

    /// Like [`collection`](Self::collection), but only from the last discovery.
    pub fn known_collection(
        &self,
        api_version: Option<&str>,
        kind: &str,
        namespace: &str,
    ) -> Option<String> {
        let resources = self.resources.lock();
        let resource = resources.iter().find(|it| it.is(api_version, kind));
        resource.map(|resource| resource.path(namespace))
    }

    async fn discover(&self) -> Result<Vec<Resource>> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut resources = Vec::new();
        for root in ["/api", "/apis"] {
            let request = Request::get(root).header(header::ACCEPT, AGGREGATED_DISCOVERY);
            let groups: Value = serde_json::from_str(&self.send(request.body(Vec::new())?).await?)?;
            for group in elements(&groups["items"]) {
                for version in elements(&group["versions"]) {
                    resources.extend(elements(&version["resources"]).map(|resource| Resource {
                        group: text(&group["metadata"]["name"]),
                        version: text(&version["version"]),
                        kind: text(&resource["responseKind"]["kind"]),
                        plural: text(&resource["resource"]),
                        namespaced: resource["scope"] == "Namespaced",
                    }));
                }
            }
        }
        Ok(resources)
    }
}

/// The elements of a JSON array that may be absent.
pub fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

struct Resource {
    group: String,
    version: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Resource {
    fn is(&self, api_version: Option<&str>, kind: &str) -> bool {
        let (kind, group) = kind.split_once('.').unwrap_or((kind, &self.group));
        self.kind == kind
            && self.group == group
            && api_version.is_none_or(|wanted| {
                wanted.split_once('/').unwrap_or(("", wanted)) == (&self.group, &self.version)
            })
    }

    fn path(&self, namespace: &str) -> String {
        let root = match self.group.as_str() {
            "" => format!("/api/{}", self.version),
            group => format!("/apis/{group}/{}", self.version),
        };
        if self.namespaced {
            format!("{root}/namespaces/{namespace}/{}", self.plural)
        } else {
            format!("{root}/{}", self.plural)
        }
    }
}
