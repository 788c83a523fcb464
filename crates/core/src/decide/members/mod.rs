//! Builds the fleet state: joins what is observed of each member with the member's record, and
//! assigns its role in this evaluation.

mod capacity;
mod failover;
mod member_hpa;
mod metrics;
mod returning;
mod rival;
mod room;
mod scheduling;
mod unready;

use std::{collections::BTreeMap, sync::Arc};

use jiff::SignedDuration;

use crate::{
    FIELD_MANAGER,
    api::{MemberState, Scheduling},
    decision::{MemberReason, ScaleReason},
    observation::{
        Admission, Blindness, HpaView, MemberObservation, MemberView, Observation, ObservedTarget,
        Reading, SelectorFault,
    },
    policy::{MemberRule, Policy},
    state::{Checkpoint, MemberRecord, Presence},
    text::stable_hash,
    timers::Timers,
};

pub(crate) use capacity::pods_covering;
pub(crate) use rival::{contested, correction_must_wait};

pub(crate) struct Member<'a> {
    pub name: &'a Arc<str>,
    pub admitted: bool,
    pub scheduling: Scheduling,
    /// The member is draining, so it gets only its own minimum and what fits nowhere else.
    pub is_last_resort: bool,
    pub rule: MemberRule,
    /// The capacity of one pod here, in [units](capacity).
    pub pod_capacity: i32,
    pub role: Role,
    pub observed: Option<&'a ObservedTarget>,
    pub hpas: &'a HpaView,
    /// The replicas that the member HPA would ask for at the present load.
    pub hpa_need: i32,
    /// The running replicas that the member HPA has needed within the scale-down window.
    pub hpa_floor: i32,
    /// The member's metrics reading, unless that is older than two sync periods plus two request
    /// timeouts.
    reading: Option<&'a Reading>,
    /// The metrics for which the member has no value, in the policy's order.
    faults: Vec<metrics::Fault>,
    pub record: MemberRecord,
    /// The member's workload is observed for the first time, or again after having been absent.
    pub arrived: bool,
    /// The member was registered, or got the workload, since the last evaluation.
    pub is_new: bool,
    /// The member has never been read, and `failoverAfter` has not passed. It probably runs its
    /// share already, so the other members do not make up for it yet.
    pub awaited: bool,
    /// How long a new pod needs to become Ready here.
    pub startup_time: SignedDuration,
    pub member_reasons: Vec<MemberReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// fedhpa reads the member's metrics and scales it.
    Active,
    /// fedhpa cannot read the member, and keeps counting its last known replicas.
    Blind,
    FailedOver,
    /// The member is failed over but healthy again. fedhpa reads its metrics, but does not scale it
    /// until failback.
    Recovering,
    Absent,
}

pub(crate) struct FleetState<'a> {
    pub members: Vec<Member<'a>>,
    /// Part of the fleet's load is unknown, because a member is blind or lacks a metric. No member
    /// may be scaled down meanwhile.
    pub partial: bool,
    /// The replicas to subtract from the total: the ideal shares of members that are no longer
    /// registered, and the `stood_in` growth of members that have now failed over.
    pub departed: i32,
    /// The capacity in thousandths that has joined or left the total with members' replicas since
    /// the last evaluation.
    pub capacity_change: i32,
    /// A capacity of 1, in [units](capacity).
    pub capacity_one: i32,
    /// Most members are unreachable, so none of them fails over.
    pub failover_suspended: bool,
    /// The members that are drained and out of the placement, but still have a member HPA.
    pub left_with_hpa: Vec<&'a Arc<str>>,
    /// A member that can be scaled lacks the value of a metric.
    lacks_a_value: bool,
}

impl<'a> Member<'a> {
    fn new(
        policy: &Policy,
        view: &'a MemberView,
        known: Option<MemberRecord>,
        timers: &mut Timers,
    ) -> Self {
        let mut member = Self {
            name: &view.name,
            admitted: view.admission.is_admitted(),
            scheduling: match view.admission {
                Admission::Admitted(scheduling) => scheduling,
                Admission::NotSelected | Admission::NotAllowed => Scheduling::Active,
            },
            is_last_resort: false,
            rule: policy.rule_for(&view.name, view.admission.is_admitted()),
            pod_capacity: 1,
            role: Role::Absent,
            observed: None,
            hpas: &view.hpas,
            hpa_need: 0,
            hpa_floor: 0,
            reading: None,
            faults: Vec::new(),
            record: known.unwrap_or(MemberRecord {
                presence: Presence::Unknown,
                ..MemberRecord::default()
            }),
            arrived: false,
            is_new: false,
            awaited: false,
            startup_time: SignedDuration::ZERO,
            member_reasons: Vec::new(),
        };
        match &view.target_state {
            MemberObservation::Observed(observed) => {
                let settings = &policy.settings;
                let oldest = settings.sync_period * 2 + settings.request_timeout * 2;
                member.role = Role::Active;
                member.observed = Some(observed);
                member.reading = observed
                    .reading
                    .as_deref()
                    .filter(|r| timers.now.duration_since(r.taken) <= oldest);
                member.arrived = member.record.presence != Presence::Present;
                member.record.presence = Presence::Present;
                if member.arrived {
                    member
                        .record
                        .original
                        .get_or_insert(observed.replicas.max(0));
                }
                // A member that could not be read so far may have served its traffic all along.
                let was_unread = member.record.unread_since.take().is_some();
                member.is_new = member.arrived && !was_unread;
                member
                    .member_reasons
                    .extend(observed.write_error.clone().map(MemberReason::WriteFailed));
                member
                    .member_reasons
                    .extend(observed.selector_fault.clone().map(|fault| match fault {
                        SelectorFault::Invalid(cause) => MemberReason::InvalidSelector(cause),
                        SelectorFault::Ambiguous(others) => MemberReason::Ambiguous(others),
                    }));
            }
            // A drained cluster is often switched off next, which must not affect the others.
            MemberObservation::Blind { .. }
                if member.scheduling == Scheduling::Draining
                    && member.record.presence == Presence::Present
                    && member.record.observed.max(member.record.desired) == 0 =>
            {
                member.member_reasons.push(MemberReason::Drained);
            }
            // A member that never had the workload must not stop the others from scaling down.
            MemberObservation::Blind { cause, extent }
                if member.record.presence == Presence::Absent
                    && *extent != Blindness::ScaleOrPods =>
            {
                member.member_reasons.push(MemberReason::Absent(format!(
                    "the workload was not there when last seen, and fedhpa cannot look again: {cause}"
                )));
            }
            MemberObservation::Blind { cause, extent } => {
                member.role = Role::Blind;
                if member.record.presence == Presence::Absent {
                    member.record.presence = Presence::Unknown;
                }
                if member.record.presence == Presence::Unknown {
                    let since = *member.record.unread_since.get_or_insert(timers.now);
                    member.awaited = !timers.waited(since, policy.failover_after);
                }
                let reason = if *extent == Blindness::ApiServer {
                    MemberReason::Unreachable
                } else {
                    MemberReason::Unreadable
                };
                member.member_reasons.push(reason(cause.clone()));
            }
            MemberObservation::Absent { cause } => {
                member.record = MemberRecord {
                    presence: Presence::Absent,
                    ..MemberRecord::default()
                };
                member
                    .member_reasons
                    .push(MemberReason::Absent(cause.clone()));
            }
        }
        member
    }

    /// Keeps a member that left the placement while the spec names an unregistered cluster, because
    /// that name may be a typo for this member. The member's rule is gone from the spec, so it
    /// keeps its desired replicas, and grows only under FollowLoad.
    fn suspend_drain(&mut self, policy: &Policy) {
        let kept = self.record.desired;
        self.admitted = true;
        self.rule = MemberRule::exactly(kept);
        if policy.follows_load() {
            self.rule.max = i32::MAX;
        }
        self.member_reasons.push(MemberReason::DrainSuspended);
    }

    /// The highest share that the spec allows this member. It is 0 if the workload is absent.
    pub fn highest_share(&self) -> i32 {
        match self.role {
            Role::Absent => 0,
            _ => self.rule.max,
        }
    }

    /// Whether the hold annotation keeps fedhpa from writing here.
    pub fn is_on_hold(&self) -> bool {
        self.member_reasons.contains(&MemberReason::OnHold)
    }

    /// The member's replicas that no longer count towards the total, because they have no Ready
    /// pod.
    pub fn discounted(&self) -> i32 {
        self.record.unready.discounted
    }

    /// The member's replicas that are Ready, or may still be expected to become so.
    pub fn serving(&self) -> i32 {
        (self.replicas() - self.discounted()).max(0)
    }

    pub fn last_written_by_us(&self) -> bool {
        self.observed
            .is_some_and(|observed| observed.manager.as_deref() == Some(FIELD_MANAGER))
    }

    pub fn is_active(&self) -> bool {
        self.role == Role::Active
    }

    pub fn is_measured(&self) -> bool {
        matches!(self.role, Role::Active | Role::Recovering)
    }

    /// The member's replica count now, or when it was last observed.
    pub fn replicas(&self) -> i32 {
        self.observed
            .map_or(self.record.observed, |observed| observed.replicas.max(0))
    }

    /// The member's Ready pods, without those beyond its replica count, which are about to be
    /// deleted.
    pub fn ready(&self) -> i32 {
        self.observed.map_or(0, |observed| {
            observed
                .pods
                .ready
                .min(observed.replicas)
                .min(observed.status_replicas)
                .max(0)
        })
    }

    /// The replicas that this member counts for while it is blind. Replicas that someone else added
    /// beyond the desired count are left out, because fedhpa cannot rely on them.
    pub fn held(&self) -> i32 {
        self.replicas().min(self.record.desired)
    }

    pub fn state(&self) -> MemberState {
        let unmeasured = || {
            self.member_reasons
                .iter()
                .any(|reason| matches!(reason, MemberReason::MetricsUnavailable(_)))
        };
        match self.role {
            Role::Active if unmeasured() => MemberState::Blind,
            Role::Active => MemberState::Seen,
            Role::Blind => MemberState::Blind,
            Role::FailedOver => MemberState::FailedOver,
            Role::Recovering => MemberState::Recovering,
            Role::Absent => MemberState::Absent,
        }
    }
}

impl<'a> FleetState<'a> {
    /// Takes the members' records out of `stored`. [`FleetState::into_records`] gives them back.
    pub fn new(
        policy: &Policy,
        observation: &'a Observation,
        stored: &mut Checkpoint,
        timers: &mut Timers,
    ) -> Self {
        let mut members = Vec::with_capacity(observation.members.len());
        let mut left_with_hpa = Vec::new();
        for view in &observation.members {
            let known = stored.members.remove(&view.name).map(|known| *known);
            // fedhpa manages a member that left the placement only until it is drained.
            let draining = known
                .as_ref()
                .is_some_and(|record| record.observed > 0 || record.desired > 0);
            if !view.admission.is_admitted() && !draining {
                left_with_hpa.extend(view.hpas.has_own().then_some(&view.name));
                continue;
            }
            let mut member = Member::new(policy, view, known, timers);
            match view.admission {
                Admission::NotSelected if !observation.unregistered.is_empty() => {
                    member.suspend_drain(policy);
                }
                Admission::NotAllowed => member.member_reasons.push(MemberReason::NotAllowed),
                _ => {}
            }
            members.push(member);
        }
        members.sort_by_key(|member| member.name);
        let departed = std::mem::take(&mut stored.members);
        let of_departed = departed.values();
        let capacity_change =
            -sum(of_departed.map(|it| it.ideal_share.saturating_mul(it.pod_capacity())));
        let departed = sum(departed.values().map(|record| record.ideal_share));
        let capacity_one = capacity::assign(policy, &mut members, stored.capacity.is_some());

        unready::settle_startup_times(policy, &mut members);
        let lacks_a_value = metrics::mark_unmeasured_blind(policy, &mut members, timers);
        Self {
            partial: lacks_a_value || members.iter().any(|it| it.role == Role::Blind),
            members,
            departed,
            capacity_change,
            capacity_one,
            failover_suspended: false,
            left_with_hpa,
            lacks_a_value,
        }
    }

    /// Pins the share of each member that is on hold to its current replica count.
    pub fn respect_holds(&mut self) {
        for member in &mut self.members {
            if member.observed.is_some_and(|observed| observed.on_hold) {
                member.rule = MemberRule::exactly(member.replicas());
                member.member_reasons.push(MemberReason::OnHold);
            }
        }
    }

    /// Fails members over and back, and notes which of them are being drained or have returned.
    pub fn track_failovers(
        &mut self,
        policy: &Policy,
        most_unreachable: bool,
        stored: &mut Checkpoint,
        timers: &mut Timers,
    ) {
        for member in &mut self.members {
            failover::track(policy, member, most_unreachable, timers);
            if member.record.failed_over {
                let stood_in = failover::take_stand_ins(member);
                self.departed = self.departed.saturating_add(stood_in);
                self.capacity_change =
                    (self.capacity_change).saturating_sub(member.capacity(stood_in));
            }
            returning::track_drain(member, &mut stored.drained);
        }
        self.failover_suspended = most_unreachable;
        self.partial = self.lacks_a_value || self.any_blind();
    }

    /// Returns the reason why the members' workloads cannot be scaled, if there is one.
    pub fn blocked_by(&self) -> Option<ScaleReason> {
        let is_ambiguous = |reason: &MemberReason| matches!(reason, MemberReason::Ambiguous(_));
        let is_invalid = |reason: &MemberReason| matches!(reason, MemberReason::InvalidSelector(_));
        if !self.active().any(|member| member.admitted) {
            Some(ScaleReason::NoTarget)
        } else if self
            .members
            .iter()
            .flat_map(|it| &it.member_reasons)
            .any(is_ambiguous)
        {
            Some(ScaleReason::AmbiguousSelector)
        } else if self
            .active()
            .all(|it| it.member_reasons.iter().any(is_invalid))
        {
            Some(ScaleReason::InvalidSelector)
        } else {
            None
        }
    }

    pub fn active(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.members.iter().filter(|member| member.is_active())
    }

    pub fn measured(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.members.iter().filter(|member| member.is_measured())
    }

    pub fn blind(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.members
            .iter()
            .filter(|member| member.role == Role::Blind)
    }

    pub fn any_blind(&self) -> bool {
        self.blind().next().is_some()
    }

    /// Tracks which replicas have no Ready pod, and for how long.
    pub fn track_pods(&mut self, policy: &Policy, timers: &mut Timers) {
        let runs_pods = self.runs_pods();
        for member in &mut self.members {
            unready::track(policy, member, runs_pods, timers);
        }
    }

    /// Tracks whether fedhpa's writes took effect, were overwritten, or found no room.
    pub fn track_writes(&mut self, policy: &Policy, timers: &mut Timers) {
        let runs_pods = self.runs_pods();
        for member in &mut self.members {
            let succeeded = member
                .observed
                .is_some_and(|observed| observed.written.is_some());
            (member.record.in_flight).expire(succeeded, &policy.settings, timers);
            member.forget_old_raise(policy, timers.now);
            if member.is_on_hold() {
                let record = &mut member.record;
                (record.rival, record.full_since, record.cap) = (None, None, None);
            } else if member.is_active() {
                rival::track(policy, member, timers);
                room::track(policy, member, runs_pods, timers);
            }
            member.name_other_hpas();
        }
    }

    /// Whether the workload's replicas are pods. Some kinds have a scale subresource and a selector
    /// but create no pods. Such a kind reports replicas although no member has a pod of it.
    fn runs_pods(&self) -> bool {
        let mut observed = self.members.iter().filter_map(|member| member.observed);
        observed
            .clone()
            .all(|observed| observed.status_replicas == 0)
            || observed.any(|observed| observed.pods.live() > 0)
    }

    /// The replicas that run in the members, but do not count towards the total.
    pub fn discounted(&self) -> i32 {
        sum(self.active().chain(self.blind()).map(Member::discounted))
    }

    /// The sum of the members' ideal shares.
    pub fn ideal_shares(&self) -> i32 {
        sum(self.members.iter().map(|member| member.record.ideal_share))
    }

    /// Hashes the names of the members that pass `test`, so that a caller can notice when that set
    /// changes.
    pub fn roster(&self, test: impl Fn(&Member) -> bool) -> u64 {
        let members = self.members.iter().filter(|member| test(member));
        stable_hash(members.map(|member| &**member.name))
    }

    /// The members' replicas, counted as the total is: their sum, or under Duplicated the highest
    /// count.
    pub fn current(&self, policy: &Policy) -> i32 {
        let replicas = self.active().chain(self.blind()).map(Member::replicas);
        if policy.duplicated() {
            replicas.max().unwrap_or(0)
        } else {
            sum(replicas)
        }
    }

    pub fn into_records(self) -> BTreeMap<Arc<str>, Box<MemberRecord>> {
        let remember = |member: Member| {
            let observed = member.replicas();
            (
                member.name.clone(),
                Box::new(MemberRecord {
                    observed,
                    ..member.record
                }),
            )
        };
        self.members.into_iter().map(remember).collect()
    }
}

pub(crate) fn sum(counts: impl IntoIterator<Item = i32>) -> i32 {
    counts.into_iter().fold(0, i32::saturating_add)
}
