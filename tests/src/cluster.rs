//! One cluster: a real control plane with its simulated kubelet and metrics servers.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    api::Api,
    audit::{AuditEvent, AuditLog},
    control_plane::{Infrastructure, Tokens},
    controller::CONTROLLER_NAMESPACE,
    credentials::FEDHPA_USER,
    install::Account,
    kubelet::SimulatedKubelet,
    metrics::MetricsServer,
    namespace::Namespace,
    pki::Pki,
    port::Port,
    process::Process,
};

/// What a cluster runs beside its API server. The default is no controllers.
#[derive(Clone, Debug, Default)]
pub struct ClusterOptions {
    controllers: Vec<&'static str>,
    controller_manager_flags: Vec<String>,
    custom_metrics_v1beta1: bool,
    complete: bool,
}

impl ClusterOptions {
    /// No controllers: the cheapest cluster, for tests that make their own pods.
    pub fn bare() -> Self {
        Self::default()
    }

    /// The controllers that turn workloads into pods, enforce quotas and collect garbage.
    pub fn workloads() -> Self {
        Self {
            controllers: vec![
                "deployment",
                "replicaset",
                "statefulset",
                "resourcequota",
                "garbagecollector",
            ],
            ..Self::default()
        }
    }

    /// Serves every API group, runs the default admission plugins and aggregates roles, as a
    /// cluster that takes the chart must.
    pub fn complete(mut self) -> Self {
        self.controllers.push("clusterrole-aggregation");
        self.complete = true;
        self
    }

    /// Adds Kubernetes' own HPA controller, with more `flags` for kube-controller-manager.
    pub fn with_hpa(mut self, flags: &[&str]) -> Self {
        self.controllers.push("horizontalpodautoscaling");
        self.controller_manager_flags
            .extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// Serves `custom.metrics.k8s.io/v1beta1` in place of `v1beta2`, as older adapters do.
    pub fn with_custom_metrics_v1beta1(mut self) -> Self {
        self.custom_metrics_v1beta1 = true;
        self
    }
}

/// A handle on a running cluster; cheap to clone.
#[derive(Clone)]
pub struct Cluster(Arc<Parts>);

struct Parts {
    name: String,
    api: Api,
    audit: AuditLog,
    tokens: Tokens,
    account: OnceLock<Account>,
    admin_kubeconfig: PathBuf,
    kubelet: SimulatedKubelet,
    metrics: MetricsServer,
    _controller_manager: Option<Process>,
    api_server: Process,
    port: Port,
    infrastructure: Arc<Infrastructure>,
}

impl Cluster {
    pub(crate) async fn start(
        infrastructure: Arc<Infrastructure>,
        name: String,
        options: ClusterOptions,
        fedhpa_rules: Vec<Value>,
    ) -> Result<Self> {
        let Infrastructure {
            supervisor, pki, ..
        } = &*infrastructure;
        let port = Port::reserve()?;
        let tokens = Tokens::random();
        let api_server =
            infrastructure.spawn_api_server(&name, &port, &tokens, options.complete)?;
        let kubeconfig = pki.kubeconfig(&url(&port), Some(&tokens.admin));
        let admin_kubeconfig = supervisor.write(&format!("{name}.kubeconfig"), &kubeconfig)?;
        let api = Api::from_kubeconfig(&kubeconfig).await?;
        api_server.until_ready(|| api.get_text("/readyz")).await?;

        // Before the controllers, which read discovery once and then rarely.
        let metrics = MetricsServer::start(&api, pki, options.custom_metrics_v1beta1).await?;
        let controller_manager = match options.controllers.as_slice() {
            [] => None,
            controllers => {
                let flags = &options.controller_manager_flags;
                let started = infrastructure
                    .start_controller_manager(&name, &admin_kubeconfig, controllers, flags)
                    .await?;
                Some(started)
            }
        };
        let kubelet_log = File::create(supervisor.dir().join(format!("{name}-kubelet.log")))?;
        let cluster = Self(Arc::new(Parts {
            audit: AuditLog::new(infrastructure.audit_log(&name)),
            name,
            kubelet: SimulatedKubelet::start(&api, kubelet_log),
            api,
            tokens,
            account: OnceLock::new(),
            admin_kubeconfig,
            metrics,
            _controller_manager: controller_manager,
            api_server,
            port,
            infrastructure,
        }));
        cluster.create_namespace(CONTROLLER_NAMESPACE).await?;
        cluster.grant("fedhpa", &fedhpa_rules).await?;
        Ok(cluster)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn url(&self) -> String {
        url(&self.0.port)
    }

    /// A file for `kubectl --kubeconfig`.
    pub fn admin_kubeconfig(&self) -> &Path {
        &self.0.admin_kubeconfig
    }

    /// The text of a kubeconfig for the least-privileged, audited user. On the host, that is the
    /// chart's ServiceAccount.
    pub fn fedhpa_kubeconfig(&self) -> String {
        self.kubeconfig_with_token(self.fedhpa_token())
    }

    /// That user's name in [`AuditEvent::user`].
    pub fn fedhpa_user(&self) -> &str {
        self.account().get().map_or(FEDHPA_USER, |it| &it.user)
    }

    pub fn kubeconfig_with_token(&self, token: &str) -> String {
        self.pki().kubeconfig(&self.url(), Some(token))
    }

    /// A handle on a namespace, which need not exist.
    pub fn namespace(&self, name: &str) -> Namespace {
        Namespace::new(self.clone(), name)
    }

    pub async fn create_namespace(&self, name: &str) -> Result<Namespace> {
        let namespace = self.namespace(name);
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        namespace.apply(&object).await?;
        Ok(namespace)
    }

    /// GETs any path as the administrator.
    pub async fn get_raw(&self, path: &str) -> Result<Value> {
        self.api().get(path).await
    }

    /// POSTs to any path as the administrator.
    pub async fn post_raw(&self, path: &str, body: &Value) -> Result<Value> {
        self.api().post(path, body).await
    }

    /// Starts Kubernetes' own HPA controller only now, so that its first sync sees all that exists.
    pub async fn start_hpa(&self, flags: &[&str]) -> Result<Process> {
        let options = ClusterOptions::bare().with_hpa(flags);
        let (name, flags) = (self.name(), options.controller_manager_flags);
        (self.0.infrastructure)
            .start_controller_manager(name, self.admin_kubeconfig(), &options.controllers, &flags)
            .await
    }

    /// The kube-apiserver process, to [pause](Process::pause) and [resume](Process::resume).
    pub fn api_server(&self) -> &Process {
        &self.0.api_server
    }

    /// Every request so far by the `fedhpa` user, by `fedhpa join`'s accounts and by minted credentials.
    pub fn audit(&self) -> Result<Vec<AuditEvent>> {
        self.audit_where(|_| true)
    }

    pub(crate) fn audit_where(
        &self,
        wanted: impl Fn(&AuditEvent) -> bool,
    ) -> Result<Vec<AuditEvent>> {
        self.0.audit.read(wanted)
    }

    pub(crate) fn api(&self) -> &Api {
        &self.0.api
    }

    pub(crate) fn infrastructure(&self) -> &Infrastructure {
        &self.0.infrastructure
    }

    pub(crate) fn pki(&self) -> &Pki {
        &self.0.infrastructure.pki
    }

    pub(crate) fn fedhpa_token(&self) -> &str {
        let account = self.account().get();
        account.map_or(&self.0.tokens.fedhpa, |it| &it.token)
    }

    pub(crate) fn account(&self) -> &OnceLock<Account> {
        &self.0.account
    }

    pub(crate) fn kubelet(&self) -> &SimulatedKubelet {
        &self.0.kubelet
    }

    pub(crate) fn metrics(&self) -> &MetricsServer {
        &self.0.metrics
    }
}

pub fn url(port: &Port) -> String {
    format!("https://{}", port.address())
}
