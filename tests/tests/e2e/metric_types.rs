//! Each type of metric and of target, and how the members' values are put together.

use anyhow::Result;
use fedhpa_sandbox::{Namespace, Series, TestResult};
use serde_json::{Value, json};

use crate::support::{Shop, on_queue};

/// Starts from 1/1/1 with `feed` applied to each member, and waits for `each` replicas in each.
async fn scales_to(
    each: i64,
    namespace: &str,
    metric: Value,
    feed: impl Fn(&Namespace),
) -> Result<Shop> {
    let shop = Shop::open(namespace, [1, 1, 1], [0, 0, 0]).await?;
    shop.fleet.members().iter().for_each(feed);
    shop.autoscale(json!({"metrics": [metric]})).await?;
    shop.reaches([each; 3]).await?;
    shop.shows("/desiredReplicas", each * 3).await?;
    Ok(shop)
}

fn per_pod(quantity: &str) -> Value {
    json!({"type": "AverageValue", "averageValue": quantity})
}

#[tokio::test]
async fn a_resource_is_held_at_an_average_value() -> TestResult {
    let metric =
        json!({"type": "Resource", "resource": {"name": "memory", "target": per_pod("64Mi")}});
    let shop = scales_to(2, "memory", metric, |member| {
        member.metrics().set_memory_load("shop", 128 << 20)
    })
    .await?;
    shop.shows(
        "/currentMetrics/0/resource/current/averageValue",
        (64 << 20).to_string(),
    )
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_container_is_held_at_a_utilization() -> TestResult {
    let metric = json!({"type": "ContainerResource", "containerResource": {
        "name": "cpu",
        "container": "app",
        "target": {"type": "Utilization", "averageUtilization": 40},
    }});
    let shop = scales_to(2, "container", metric, |member| {
        member.metrics().set_cpu_load("shop", 80)
    })
    .await?;
    shop.shows(
        "/currentMetrics/0/containerResource/current/averageUtilization",
        40,
    )
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_pods_metric_is_read_in_the_version_that_each_member_serves() -> TestResult {
    let metric = json!({"type": "Pods", "pods": {"metric": {"name": "sessions"}, "target": per_pod("1500m")}});
    let shop = scales_to(2, "pods", metric, |member| {
        member.metrics().set_pods_load("shop", "sessions", 3.0)
    })
    .await?;
    shop.shows("/currentMetrics/0/pods/current/averageValue", "1500m")
        .await?;
    for (member, version) in [("eu", "v1beta2"), ("ap", "v1beta1")] {
        let prefix = format!("/apis/custom.metrics.k8s.io/{version}/");
        let requests = shop.fleet.member(member).audit()?;
        assert!(
            requests
                .iter()
                .any(|request| request.uri.starts_with(&prefix)),
            "{member}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_objects_values_are_added_up() -> TestResult {
    let metric = json!({"type": "Object", "object": {
        "describedObject": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "name": "door"},
        "metric": {"name": "requests", "selector": {"matchLabels": {"verb": "GET"}}},
        "target": per_pod("10"),
    }});
    scales_to(2, "object", metric, |member| {
        let series = [
            Series::new(20).label("verb", "GET"),
            Series::new(500).label("verb", "PUT"),
        ];
        member.metrics().set_object(
            ("networking.k8s.io/v1", "Ingress", "door"),
            "requests",
            series,
        );
    })
    .await?;
    Ok(())
}

#[tokio::test]
async fn a_value_target_multiplies_the_ready_pods_of_all_members() -> TestResult {
    let metric = json!({"type": "External", "external": {
        "metric": {"name": "lag", "selector": {"matchLabels": {"topic": "orders"}}},
        "target": {"type": "Value", "value": "30"},
    }});
    let shop = scales_to(2, "value", metric, |member| {
        // The value does not fall as pods start, so any that did would ask for more.
        member.kubelet().hold_pods();
        let series = [(40, "orders"), (20, "orders"), (900, "mail")];
        let series = series.map(|(lag, topic)| Series::new(lag).label("topic", topic));
        member.metrics().set_external_series("lag", series);
    })
    .await?;
    shop.shows("/currentMetrics/0/external/current/value", "60")
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_queue_counts_once_is_added_up_or_is_read_on_the_host() -> TestResult {
    let shop = Shop::open("aggregation", [1, 1, 1], [0, 0, 0]).await?;
    shop.set_queue(90);
    shop.fleet.host().metrics().set_external("queue", 60);
    let mut spec = on_queue();
    shop.autoscale(spec.clone()).await?;
    shop.settles_on([3, 3, 3]).await?;

    for (aggregation, each) in [("Sum", 9), ("Host", 2), ("Max", 3)] {
        spec["metrics"][0]["aggregation"] = aggregation.into();
        shop.autoscale(spec.clone()).await?;
        shop.shows("/desiredReplicas", each * 3).await?;
        shop.reaches([each; 3]).await?;
    }
    Ok(())
}
