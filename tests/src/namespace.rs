//! One namespace of one cluster, as its administrator.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    api::elements, audit::AuditEvent, cluster::Cluster, kubelet::Kubelet, metrics::Metrics,
    runtime, wait::eventually_eq, workload::Workload,
};

/// Kinds are written `Deployment`, or `Kind.group` where two groups have the same kind.
/// Cluster-scoped kinds work through any namespace.
#[derive(Clone)]
pub struct Namespace {
    cluster: Cluster,
    name: String,
}

impl Namespace {
    pub(crate) fn new(cluster: Cluster, name: &str) -> Self {
        let name = name.to_owned();
        Self { cluster, name }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn kubelet(&self) -> Kubelet {
        self.cluster.kubelet().namespace(&self.name)
    }

    pub fn metrics(&self) -> Metrics {
        self.cluster.metrics().namespace(&self.name)
    }

    /// The part of [`Cluster::audit`] that names this namespace.
    pub fn audit(&self) -> Result<Vec<AuditEvent>> {
        self.cluster.audit_where(|it| it.namespace == self.name)
    }

    /// Server-side apply, forced. A namespace in the object wins over this one.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let path = self.path_of(object).await?;
        self.cluster.api().apply(&path, object).await
    }

    /// Applies each document in turn.
    pub async fn apply_yaml(&self, yaml: &str) -> Result<()> {
        for object in serde_saphyr::from_multiple::<Value>(yaml)? {
            self.apply(&object).await?;
        }
        Ok(())
    }

    pub async fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.cluster.api().get(&self.path(kind, name).await?).await
    }

    pub async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let api = self.cluster.api();
        let path = api.collection(None, kind, &self.name).await?;
        let list: Value = api.get(&path).await?;
        Ok(elements(&list["items"]).cloned().collect())
    }

    /// A JSON merge patch. `name` may end in a subresource, as in `shop/status`.
    pub async fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<Value> {
        let path = self.path(kind, name).await?;
        self.cluster.api().merge(&path, patch).await
    }

    pub async fn delete(&self, kind: &str, name: &str) -> Result<()> {
        let path = self.path(kind, name).await?;
        self.cluster.api().delete(&path).await
    }

    pub async fn delete_all(&self, kind: &str) -> Result<()> {
        let api = self.cluster.api();
        let path = api.collection(None, kind, &self.name).await?;
        api.delete(&path).await
    }

    /// [`delete_all`](Self::delete_all) in the background, for a destructor. It leaves out a kind
    /// that the tests have not found in this cluster.
    pub fn discard_all(&self, kind: &str) {
        let api = self.cluster.api().clone();
        if let Some(path) = api.known_collection(None, kind, &self.name) {
            runtime::spawn(async move { api.delete(&path).await }).detach();
        }
    }

    /// The desired replicas of any kind with a `scale` subresource.
    pub async fn replicas(&self, kind: &str, name: &str) -> Result<i64> {
        let scale = self.get(kind, &format!("{name}/scale")).await?;
        Ok(scale["spec"]["replicas"].as_i64().unwrap_or(0))
    }

    pub async fn ready_replicas(&self, kind: &str, name: &str) -> Result<i64> {
        let object = self.get(kind, name).await?;
        Ok(object["status"]["readyReplicas"].as_i64().unwrap_or(0))
    }

    /// Sets the replicas, as the field manager `sandbox`.
    pub async fn scale(&self, kind: &str, name: &str, replicas: i64) -> Result<()> {
        let patch = json!({"spec": {"replicas": replicas}});
        self.patch(kind, &format!("{name}/scale"), &patch).await?;
        Ok(())
    }

    /// Applies `workload` and waits until its pods are ready.
    pub async fn deploy(&self, workload: &Workload, replicas: i64) -> Result<()> {
        self.apply(&workload.manifest(replicas)).await?;
        let description = format!("{} is ready in {}", workload.name(), self.cluster.name());
        eventually_eq(&description, replicas, || {
            self.ready_replicas(workload.kind(), workload.name())
        })
        .await
    }

    /// Applies a ResourceQuota on the number of pods, and waits until it is enforced.
    pub async fn set_pod_quota(&self, name: &str, pods: u32) -> Result<()> {
        let hard = json!({"pods": pods.to_string()});
        self.apply(&json!({
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": name},
            "spec": {"hard": hard},
        }))
        .await?;
        eventually_eq("the quota is enforced", hard, || async {
            Ok(self.get("ResourceQuota", name).await?["status"]["hard"].take())
        })
        .await
    }

    /// Creates a pod with exactly the `status` given; [`Workload::pod`] makes one to start from.
    /// With any `metadata.deletionTimestamp`, it is left terminating for good. The kubelet ignores
    /// it, as long as it has no owner.
    pub async fn create_pod(&self, pod: &Value) -> Result<()> {
        let name = pod["metadata"]["name"].as_str().context("no name")?;
        let terminating = !pod["metadata"]["deletionTimestamp"].is_null();
        let mut pod = pod.clone();
        if terminating {
            pod["metadata"]["deletionTimestamp"] = Value::Null;
            pod["metadata"]["finalizers"] = json!(["fedhpa.io/sandbox"]);
        }
        let api = self.cluster.api();
        let pods = format!("/api/v1/namespaces/{}/pods", self.name);
        api.post(&pods, &pod).await?;
        if let Some(status) = pod.get("status") {
            let patch = json!({"status": status});
            api.merge(&format!("{pods}/{name}/status"), &patch).await?;
        }
        if terminating {
            api.delete(&format!("{pods}/{name}")).await?;
        }
        Ok(())
    }

    async fn path(&self, kind: &str, name: &str) -> Result<String> {
        let api = self.cluster.api();
        let collection = api.collection(None, kind, &self.name).await?;
        Ok(format!("{collection}/{name}"))
    }

    async fn path_of(&self, object: &Value) -> Result<String> {
        let field = |pointer| {
            let text = object.pointer(pointer).and_then(Value::as_str);
            text.with_context(|| format!("the object has no {pointer}"))
        };
        let (api_version, kind) = (field("/apiVersion")?, field("/kind")?);
        let namespace = field("/metadata/namespace").unwrap_or(&self.name);
        let api = self.cluster.api();
        let collection = api.collection(Some(api_version), kind, namespace).await?;
        Ok(format!("{collection}/{}", field("/metadata/name")?))
    }
}
