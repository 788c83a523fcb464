//! The state that one evaluation passes to the next, and the checkpoint, which is the part of that
//! state that survives a restart.
//!
//! Some fields have `#[serde(rename)]` because the stored format keeps its released key names.

pub mod checkpoint;
mod demand;
mod in_flight;
mod move_evidence;

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize, de::Error as _};

use crate::{forecast::History, policy::CAPACITY_ONE};
pub(crate) use demand::DemandEstimate;
use in_flight::InFlight;
pub(crate) use move_evidence::{MoveEvidence, Snapshot, Standing};

const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScalerState {
    pub(crate) checkpoint: Checkpoint,
    /// The proposals in the stabilization windows. They are not stored, because they change in
    /// every sync period. An empty history starts with the current total, so after a restart each
    /// window is waited out in full.
    pub(crate) proposals: Vec<PastProposal>,
    /// The status's `lastScaleTime`. Only the template backend sets it, because there a restart
    /// loses the scale events that the rate policies need.
    pub(crate) last_scaled: Option<Timestamp>,
    /// When the last evaluation ran. A long gap means that the total may be out of date.
    pub(crate) evaluated_at: Option<Timestamp>,
    pub(crate) demand: DemandEstimate,
    pub(crate) move_evidence: MoveEvidence,
    /// The replicas that each member HPA has needed within the scale-down window.
    pub(crate) member_hpa_needs: BTreeMap<Arc<str>, Vec<PastProposal>>,
    /// The demands within the scale-down window, in thousandths of a pod of capacity 1. They are
    /// kept only with `placement.redundancy`.
    pub(crate) past_demands: Vec<PastProposal>,
    /// The past load that `spec.forecast` learns from. It is stored apart from the checkpoint.
    pub(crate) load_history: Option<Box<History>>,
}

/// The part of the state that survives a restart. It holds nothing that changes in every sync
/// period, so a steady autoscaler does not have to store it again.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Checkpoint {
    /// The workload that this checkpoint describes. The state is reset when the target changes.
    pub target: Arc<str>,
    /// Whether `total` counts the replicas of one member, as it does under Duplicated.
    #[serde(skip_serializing_if = "is_default")]
    pub duplicated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub total: Option<i32>,
    /// The capacity that `total` stands for, in thousandths. It is set only if a member's capacity
    /// is not 1.
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: Option<i32>,
    #[serde(rename = "steps", skip_serializing_if = "is_default")]
    pub scale_events: Vec<ScaleEvent>,
    /// Changes of the sum of the ideal shares. Under FollowLoad that sum may rise beyond the total,
    /// and the scale-up policies apply to it as well.
    #[serde(skip_serializing_if = "is_default")]
    pub share_events: Vec<ScaleEvent>,
    /// The records are boxed because a `BTreeMap` node always has room for 11 values, which would
    /// take 3 KiB.
    #[serde(skip_serializing_if = "is_default")]
    pub members: BTreeMap<Arc<str>, Box<MemberRecord>>,
    #[serde(skip_serializing_if = "is_default")]
    pub activity: Activity,
    /// When each failing trigger began to fail, by the trigger's index.
    #[serde(skip_serializing_if = "is_default")]
    pub failing_since: BTreeMap<usize, Timestamp>,
    /// The share that each drained member had, which it gets back if it returns.
    #[serde(skip_serializing_if = "is_default")]
    pub drained: BTreeMap<Arc<str>, i32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PastProposal {
    pub at: Timestamp,
    pub replicas: i32,
}

/// A number of replicas with a time: a change of the total or of the sum of the ideal shares, a
/// pending scale-down, or replicas that have had no Ready pod since then.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize, Serialize)]
pub(crate) struct ScaleEvent {
    pub at: Timestamp,
    pub by: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Activity {
    #[default]
    Never,
    Active,
    InactiveSince(Timestamp),
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MemberRecord {
    #[serde(skip_serializing_if = "is_default")]
    pub presence: Presence,
    /// The member's replica count when it was last observed.
    #[serde(rename = "seen")]
    pub observed: i32,
    /// The replica count that fedhpa last wanted the member to have. During a move it may differ
    /// from the member's share.
    #[serde(rename = "asked")]
    pub desired: i32,
    /// The member's share if every member were healthy and had room.
    #[serde(rename = "home")]
    pub ideal_share: i32,
    /// Replicas beyond its share that the member keeps until the scale-down window has passed.
    /// FollowLoad has moved them to another member, or fedhpa has adopted them.
    #[serde(rename = "gifts", skip_serializing_if = "is_default")]
    pub pending_scale_downs: Vec<ScaleEvent>,
    #[serde(skip_serializing_if = "is_default")]
    pub unreachable_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub failed_over: bool,
    /// When the member became healthy again. It is set only while the member is failed over.
    #[serde(skip_serializing_if = "is_default")]
    pub healthy_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub full_since: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub cap: Option<Cap>,
    /// While the member lacks Ready pods, this says when the wait began or the member last gained a
    /// Ready pod, and how many it then had.
    #[serde(skip_serializing_if = "is_default")]
    pub starting: Option<Progress>,
    #[serde(skip_serializing_if = "is_default")]
    pub rival: Option<Rival>,
    /// These writes are not stored, because a leader's writes end with its lease.
    #[serde(skip)]
    pub in_flight: InFlight,
    #[serde(skip_serializing_if = "is_default")]
    pub unready: Unready,
    /// When the member was first found unreadable, as long as it has never been read.
    #[serde(skip_serializing_if = "is_default")]
    pub unread_since: Option<Timestamp>,
    /// How far the total has grown, while the member was blind, for load that may have been the
    /// member's own. That growth is deducted later so that the load is not counted twice.
    #[serde(skip_serializing_if = "is_default")]
    pub stood_in: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub reserved: Option<Reservation>,
    /// This is set while FollowLoad has stopped moving replicas, because moves did not help.
    #[serde(skip_serializing_if = "is_default")]
    pub fixed_split: Option<FixedSplit>,
    /// The highest `maxReplicas` that the member HPA may have. It counts against the fleet's maximum
    /// while the member cannot be read.
    #[serde(skip_serializing_if = "is_default")]
    pub hpa_max: Option<i32>,
    /// The replicas that the member had before fedhpa first scaled it.
    #[serde(skip_serializing_if = "is_default")]
    pub original: Option<i32>,
    /// The capacity of one pod in thousandths, unless it is 1. It is stored because the spec no
    /// longer gives it while a member that was removed from `placement.clusters` is drained.
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: Option<i32>,
    #[serde(skip)]
    pub recent: Recent,
}

/// A member's replicas that have no Ready pod.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Unready {
    /// How many replicas have had no Ready pod since which time, oldest first.
    pub missing: Vec<ScaleEvent>,
    /// How many of the missing replicas had a Ready pod before.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: i32,
    /// How many of the missing replicas no longer count towards the total, so that other members
    /// make up for them.
    #[serde(skip_serializing_if = "is_default")]
    pub discounted: i32,
    /// Whether a move added the missing replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub in_move: bool,
}

/// The earlier share of a member that has returned from a failover or a drain.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reservation {
    pub replicas: i32,
    /// When the member's pods became Ready, or turned out to be unable to. The scale-down window
    /// runs from this time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize, Serialize)]
pub(crate) struct FixedSplit {
    /// The member's pod count before the moves that did not help. The total is divided by these.
    pub weight: u32,
    /// The member's load per pod when the moves stopped, in thousandths of the target.
    pub level: u32,
}

/// What only the running leader knows of a member. A new leader starts from the defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Recent {
    /// Whether the last evaluation could measure the load and scale this member. If so, fedhpa
    /// corrects a higher count that someone else sets. If not, it adopts the added replicas.
    pub in_control: bool,
    /// Whether this leader has counted the member's Ready pods before. Only then does a lower count
    /// mean that some were lost.
    pub pods_counted: bool,
    pub had_no_ready_pod: bool,
    /// When the member last went from no Ready pod to at least one.
    pub first_ready: Option<Timestamp>,
    /// Since when the member's load per pod has been above the tolerance.
    pub overloaded_since: Option<Timestamp>,
    /// Whether part of the total fitted in no member at the last evaluation.
    pub had_shortfall: bool,
    /// How long the member's pods took to start, when it last had Ready ones.
    pub startup_time: Option<SignedDuration>,
    /// The member's replicas before fedhpa's latest scale-ups, and the time of the last of those.
    pub raised_from: Option<(i32, Timestamp)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Presence {
    #[default]
    Present,
    Absent,
    /// The member has been blind from the start, so fedhpa does not know if it has the workload.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Deserialize, Serialize)]
pub(crate) struct Progress {
    pub since: Timestamp,
    pub ready: i32,
}

/// The limit on the share of a member that had no room. The rest of its share spills over.
#[derive(Clone, Debug, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cap {
    pub replicas: i32,
    /// The `ReplicaFailure` message, which explains more than `cause` does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusal: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: NoRoomCause,
    pub attempts: u32,
    /// When the member stopped being full under this cap. The wait for the next try runs from here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settled_since: Option<Timestamp>,
    /// Whether fedhpa is trying the member's full share again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trying: bool,
}

/// The symptom by which fedhpa found that a member has no room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NoRoomCause {
    #[default]
    Unschedulable,
    NotCreated,
    /// The total fell while the member's new pods were late, so fedhpa removed those first.
    NotReady,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Rival {
    pub manager: Arc<str>,
    /// When this other writer recently changed the replica count, oldest first.
    pub writes: Vec<Timestamp>,
}

impl MemberRecord {
    /// The capacity of one pod, in thousandths.
    pub fn pod_capacity(&self) -> i32 {
        self.capacity.unwrap_or(CAPACITY_ONE).max(1)
    }
}

#[derive(Serialize)]
struct Versioned<'a> {
    version: u64,
    #[serde(flatten)]
    stored: &'a Checkpoint,
}

#[derive(Debug, thiserror::Error)]
pub enum UnreadableCheckpoint {
    #[error("its format version is not {FORMAT_VERSION}")]
    Version,
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

impl ScalerState {
    /// The part that survives a restart, in its stored form.
    pub fn store(&self) -> serde_json::Value {
        self.checkpoint.to_json()
    }

    pub fn restore(value: &serde_json::Value) -> Result<Self, UnreadableCheckpoint> {
        if value["version"] != FORMAT_VERSION {
            return Err(UnreadableCheckpoint::Version);
        }
        let stored = Checkpoint::deserialize(value)?;
        if stored.counts().any(i32::is_negative) {
            return Err(serde_json::Error::custom("it holds a negative count").into());
        }
        Ok(stored.into())
    }

    /// Reverts to an earlier state, but keeps the past load, and the writes in flight, which may
    /// still take effect.
    pub(crate) fn revert_to(&mut self, mut earlier: Self) {
        for (name, member) in &mut earlier.checkpoint.members {
            let now = self.checkpoint.members.get(name);
            member.in_flight = now.map(|now| now.in_flight).unwrap_or_default();
        }
        earlier.load_history = self.load_history.take();
        *self = earlier;
    }

    /// Whether the member has a record, and so may still run replicas that fedhpa must drain.
    pub fn knows(&self, member: &str) -> bool {
        self.checkpoint.members.contains_key(member)
    }
}

impl From<Checkpoint> for ScalerState {
    fn from(checkpoint: Checkpoint) -> Self {
        Self {
            checkpoint,
            ..Self::default()
        }
    }
}

impl Checkpoint {
    pub fn to_json(&self) -> serde_json::Value {
        let versioned = Versioned {
            version: FORMAT_VERSION,
            stored: self,
        };
        serde_json::json!(versioned)
    }

    /// A copy without the fields that are not stored, as a new leader would read it.
    pub fn durable(&self) -> Self {
        let mut copy = self.clone();
        for member in copy.members.values_mut() {
            (member.in_flight, member.recent) = Default::default();
        }
        copy
    }

    /// Whether a new leader that started from `old` would misread the writes which follow from this
    /// state, or repeat them.
    pub fn must_be_stored_before_writing(&self, old: &Self) -> bool {
        let new = self;
        // A new leader would take replicas beyond the stored `desired` for someone else's, and
        // adopt them.
        let mut members = new.members.values().zip(old.members.values());
        new.total != old.total
            || new.scale_events.last() != old.scale_events.last()
            || !new.plan().eq(old.plan())
            || members.any(|(new, old)| new.desired > old.desired)
    }

    fn plan(&self) -> impl Iterator<Item = (&str, i32, bool)> {
        (self.members.iter())
            .map(|(name, member)| (&**name, member.ideal_share, member.failed_over))
    }

    fn counts(&self) -> impl Iterator<Item = i32> {
        let of_members = self.members.values().flat_map(|member| {
            let unready = &member.unready;
            [
                member.observed,
                member.desired,
                member.ideal_share,
                member.stood_in,
            ]
            .into_iter()
            .chain([unready.lost, unready.discounted])
            .chain(unready.missing.iter().map(|step| step.by))
            .chain(member.reserved.map(|reserved| reserved.replicas))
            .chain(
                member
                    .pending_scale_downs
                    .iter()
                    .map(|scale_down| scale_down.by),
            )
            .chain(member.hpa_max)
            .chain(member.capacity)
            .chain(member.cap.as_ref().map(|cap| cap.replicas))
        });
        let drained = self.drained.values().copied();
        self.total
            .into_iter()
            .chain(self.capacity)
            .chain(of_members)
            .chain(drained)
    }
}

/// Appends a scale event. Beyond 128 events, the oldest is merged into the next one, so its
/// replicas expire later and are never lost.
pub(crate) fn record_scale_event(scale_events: &mut Vec<ScaleEvent>, step: ScaleEvent) {
    const MAX_SCALE_EVENTS: usize = 128;
    scale_events.push(step);
    if scale_events.len() > MAX_SCALE_EVENTS {
        let oldest = scale_events.remove(0);
        scale_events[0].by = scale_events[0].by.saturating_add(oldest.by);
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
