//! A second sandbox, whose members run Kubernetes' own HPA controller and have joined with
//! `--member-hpa`.

use anyhow::{Context, Result, ensure};
use fedhpa_sandbox::{
    CONTROLLER_NAMESPACE, ClusterOptions, Controller, History, Sandbox, eventually_eq,
};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::{FAST, MEMBERS, Shop, aimed_at, with};

pub const HPA: &str = "HorizontalPodAutoscaler";

/// The shared controller has the default scale-down window, which outlasts every test. It leaves
/// autoscalers with the label `own` to a [controller of their own](own_controller).
pub async fn sandbox() -> Result<&'static Sandbox> {
    static SHARED: OnceCell<(Sandbox, Controller)> = OnceCell::const_new();
    let start = async || {
        let options = ClusterOptions::workloads().with_hpa(&FAST[..1]);
        let add =
            |builder: fedhpa_sandbox::SandboxBuilder, name| builder.member(name, options.clone());
        let sandbox = MEMBERS
            .into_iter()
            .fold(Sandbox::builder(), add)
            .start()
            .await?;
        sandbox.install_crds().await?;
        try_join_all(sandbox.members().iter().map(async |member| {
            let args = [
                "join",
                member.name(),
                "-n",
                CONTROLLER_NAMESPACE,
                "--member-hpa",
            ];
            sandbox
                .fedhpa(&args, Some(member.admin_kubeconfig()))
                .await?
                .succeeded()
        }))
        .await?;
        let controller = run_controller(&sandbox, "!own").await?;
        anyhow::Ok((sandbox, controller))
    };
    Ok(&SHARED.get_or_try_init(start).await?.0)
}

/// A controller for the autoscaler of [`Shop::autoscale_alone`], which the test may kill.
pub async fn own_controller(shop: &Shop) -> Result<Controller> {
    run_controller(
        sandbox().await?,
        &format!("own={}", shop.fleet.host().name()),
    )
    .await
}

async fn run_controller(sandbox: &Sandbox, selector: &str) -> Result<Controller> {
    let shard = format!("--watch-label-selector={selector}");
    let flags = [
        FAST[0],
        &shard,
        "--leader-elect=false",
        "--request-timeout=30s",
    ];
    sandbox.run_controller(&flags).await
}

/// A change of a Deployment's replicas.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub at: Timestamp,
    pub by_hpa: bool,
    pub from: i64,
    pub to: i64,
}

/// The changes in one member that took replicas away.
///
/// After a conflict, Kubernetes' HPA writes the count that it has already computed. Its scale-up can
/// therefore replace a higher one of fedhpa's, and is then compared with the count before that.
pub fn cuts(changes: &[Change]) -> Vec<Change> {
    let is_cut = |(index, change): &(usize, &Change)| {
        let earlier = changes[..*index].iter().rev();
        let raises = earlier.take_while(|it| !it.by_hpa && it.to > it.from);
        let is_late_raise = change.by_hpa && raises.last().is_some_and(|it| it.from < change.to);
        change.to < change.from && !is_late_raise
    };
    let cuts = changes.iter().enumerate().filter(is_cut);
    cuts.map(|(_, change)| *change).collect()
}

/// Every version of the Deployment in each member.
pub struct Changes(Vec<History>);

impl Changes {
    /// The changes in each member since the recording began.
    pub fn take(self) -> Result<Vec<Vec<Change>>> {
        let change = |pair: &[(Timestamp, Value)]| {
            let [from, to] = [0, 1].map(|it| pair[it].1["spec"]["replicas"].as_i64());
            let entries = pair[1].1["metadata"]["managedFields"].as_array()?.iter();
            let mut writer =
                entries.filter(|it| it["fieldsV1"]["f:spec"].get("f:replicas").is_some());
            let writer = writer.next_back()?;
            Some(Change {
                at: pair[1].0,
                by_hpa: writer["manager"] == "kube-controller-manager",
                from: from?,
                to: to.filter(|_| to != from)?,
            })
        };
        let of_member = |history: &History| {
            Ok(history
                .take_with_times()?
                .windows(2)
                .filter_map(change)
                .collect())
        };
        self.0.iter().map(of_member).collect()
    }

    /// Checks that no member has lost replicas since the recording began.
    pub fn had_no_cut(self) -> Result<()> {
        let changes = self.take()?;
        ensure!(changes.iter().all(|it| cuts(it).is_empty()), "{changes:?}");
        Ok(())
    }
}

impl Shop {
    pub async fn beside_hpas(namespace: &str, replicas: [i64; 3], load: [u64; 3]) -> Result<Self> {
        Self::open_in(sandbox().await?, namespace, &replicas, &load).await
    }

    pub async fn autoscale_alone(&self, spec: Value) -> Result<()> {
        let autoscaler = json!({
            "apiVersion": "autoscaling.fedhpa.io/v1alpha1",
            "kind": "FederatedHPA",
            "metadata": {"name": "shop", "labels": {"own": self.fleet.host().name()}},
            "spec": with(aimed_at("Deployment", "shop"), spec),
        });
        self.fleet.host().apply(&autoscaler).await.map(drop)
    }

    pub async fn record(&self, group_version: &str, resource: &str) -> Result<Vec<History>> {
        let path = format!(
            "/apis/{group_version}/namespaces/{}/{resource}",
            self.fleet.host().name()
        );
        try_join_all(
            self.fleet
                .members()
                .iter()
                .map(|it| it.cluster().record(&path)),
        )
        .await
    }

    pub async fn record_changes(&self) -> Result<Changes> {
        self.record("apps/v1", "deployments").await.map(Changes)
    }

    /// The names of the HPAs in each member, separated by spaces.
    pub async fn hpa_names(&self) -> Result<Vec<String>> {
        let lists = try_join_all(self.fleet.members().iter().map(|it| it.list(HPA))).await?;
        let name = |hpa: &Value| {
            hpa["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        let names = |list: &Vec<Value>| list.iter().map(name).collect::<Vec<_>>().join(" ");
        Ok(lists.iter().map(names).collect())
    }

    pub async fn has_hpas(&self, names: [&str; 3]) -> Result<()> {
        eventually_eq("the HPAs", names, || self.hpa_names()).await
    }

    /// Waits until the member HPAs have these maximums.
    pub async fn has_maximums(&self, maximums: [i64; 3]) -> Result<()> {
        let read = || {
            try_join_all(self.fleet.members().iter().map(async |member| {
                let hpa = member.get(HPA, "fedhpa-shop").await?;
                hpa["spec"]["maxReplicas"]
                    .as_i64()
                    .context("no maxReplicas")
            }))
        };
        self.explained(eventually_eq("the maximums", maximums, read).await)
            .await
    }
}

/// An ordinary HPA for the Deployment `shop`.
pub fn hpa(min: i64, max: i64, cpu_percent: i64) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": cpu_percent});
    let spec = json!({
        "minReplicas": min,
        "maxReplicas": max,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    });
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": HPA,
        "metadata": {"name": "shop"},
        "spec": with(aimed_at("Deployment", "shop"), spec),
    })
}
