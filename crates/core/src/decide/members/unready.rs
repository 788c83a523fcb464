//! Tracks replicas that have no Ready pod. After a timeout they are discounted: the member keeps
//! them, but they no longer count towards the total, so the other members make up for them.

use jiff::{SignedDuration, Timestamp};

use super::{FleetState, Member, Role, sum};
use crate::{
    api::WaitReason,
    decision::MemberReason,
    observation::SelectorFault,
    policy::Policy,
    state::{ScaleEvent, Unready, record_scale_event},
    timers::Timers,
};

/// Sets each member's startup time to `spec.startupTime`, or else to the time measured on its own
/// pods, or else to the slowest member's.
pub(super) fn settle_startup_times(policy: &Policy, members: &mut [Member]) {
    for member in members.iter_mut() {
        let measured = member
            .observed
            .and_then(|observed| observed.pods.startup_time);
        let recent = &mut member.record.recent;
        recent.startup_time = measured.or(recent.startup_time);
    }
    let known = members.iter().map(|it| it.record.recent.startup_time);
    let slowest = known.max().flatten();
    for member in members {
        let own = member.record.recent.startup_time;
        member.startup_time = policy.startup_time.or(own).or(slowest).unwrap_or_default();
    }
}

pub(super) fn track(policy: &Policy, member: &mut Member, runs_pods: bool, timers: &mut Timers) {
    let Some(observed) = member.observed else {
        if member.role != Role::Blind {
            member.record.unready = Unready::default();
        }
        return;
    };
    let first_observation = !std::mem::replace(&mut member.record.recent.pods_counted, true);
    let (pods, replicas) = (observed.pods, member.replicas());
    let missing = (replicas - pods.ready).max(0);
    if missing == 0
        || !runs_pods
        || matches!(observed.selector_fault, Some(SelectorFault::Invalid(_)))
    {
        member.record.unready = Unready::default();
        return;
    }

    let added = (replicas - member.record.observed).max(0);
    let removed = (member.record.observed - replicas).max(0);
    let unready = &mut member.record.unready;
    let change = missing - unready.count();
    if change > 0 {
        let at = timers.now;
        record_scale_event(&mut unready.missing, ScaleEvent { at, by: change });
    } else {
        unready.remove(-change);
    }
    // At the first observation, and during a rollout, a replica without a Ready pod may never have
    // had one, so it does not count as lost.
    let unexplained = change.saturating_sub(added);
    let newly_lost = if first_observation || pods.rolling_out {
        unexplained.min(0)
    } else {
        unexplained
    };
    unready.lost = (unready.lost.saturating_add(newly_lost))
        .max(pods.turned_unready)
        .clamp(0, missing);

    // A StatefulSet creates one pod at a time, and a rollout replaces a few at a time. While those
    // become Ready, the replicas that wait for their turn are not late.
    let uncreated = pods.live() < replicas;
    let progress = if uncreated && unexplained < -removed {
        Some(timers.now)
    } else {
        (pods.last_ready).filter(|&time| pods.rolling_out && time <= timers.now)
    };
    for step in &mut unready.missing {
        step.at = progress.map_or(step.at, |time| step.at.max(time));
    }

    let new_pod_timeout = member.startup_time.saturating_add(policy.spill_after);
    let crashed = unready.older_than(policy.spill_after, timers);
    let overdue =
        (crashed.min(pods.turned_unready)).max(unready.older_than(new_pod_timeout, timers));
    unready.discounted = match unready.discounted.max(overdue) {
        // If the member has no Ready pod at all, its newer replicas are not expected to start
        // either.
        1.. if pods.ready == 0 => missing,
        discounted => discounted.min(missing),
    };
    if let Some(oldest) = unready.missing.first().filter(|_| unready.discounted == 0)
        && pods.turned_unready > 0
    {
        let name = Some(member.name);
        timers.waited_for(WaitReason::Spill, name, oldest.at, policy.spill_after);
    }
}

impl Unready {
    pub fn count(&self) -> i32 {
        sum(self.missing.iter().map(|step| step.by))
    }

    /// Removes `count` replicas from `missing`. The counts do not show which replicas became Ready,
    /// so this removes the oldest that are not discounted. Steady growth then never looks late.
    fn remove(&mut self, mut count: i32) {
        let mut spared = self.discounted.min(self.count() - count);
        for step in &mut self.missing {
            let kept = step.by.min(spared);
            let taken = (step.by - kept).min(count);
            (spared, count, step.by) = (spared - kept, count - taken, step.by - taken);
        }
        self.missing.retain(|step| step.by > 0);
    }

    fn older_than(&self, age: SignedDuration, timers: &mut Timers) -> i32 {
        let old = self.missing.iter();
        sum(old
            .filter(|step| timers.waited(step.at, age))
            .map(|step| step.by))
    }
}

impl Member<'_> {
    /// Counts the member's new replicas that are still not Ready after the startup time and a
    /// margin.
    pub fn late_starters(&self, policy: &Policy, now: Timestamp) -> i32 {
        // The startup time may be a median, which half of all healthy pods exceed a little.
        let mut margin = self.startup_time / 2;
        // The startup time leaves out the time to create and schedule a pod, and Kubernetes' whole
        // seconds can round it to 0. A member that turns pods away needs no time for those steps.
        if !self.observed.is_some_and(|it| it.turns_pods_away()) {
            margin = margin.max(policy.settings.sync_period / 2);
        }
        let unready = &self.record.unready;
        let late = unready.older_than(
            self.startup_time.saturating_add(margin),
            &mut Timers::at(now),
        );
        late.min(unready.count() - unready.lost)
    }
}

impl FleetState<'_> {
    /// Discounts the replicas that have lost their Ready pod, without waiting for `spillAfter`.
    /// `decide` calls this when the remaining pods are overloaded. Returns whether any replicas
    /// were newly discounted.
    pub fn discount_lost_replicas(&mut self) -> bool {
        let mut any = false;
        for member in self.members.iter_mut().filter(|it| it.observed.is_some()) {
            let unready = &mut member.record.unready;
            any |= unready.lost > unready.discounted;
            unready.discounted = unready.discounted.max(unready.lost);
        }
        any
    }

    /// Whether `member` is fit to run replicas in place of other members' discounted ones. It is
    /// not if its own pods fail, or if it would start the very pods that fail elsewhere.
    pub fn can_make_up(&self, member: &Member) -> bool {
        let Some(own) = member.observed.filter(|_| member.is_active()) else {
            return false;
        };
        let mut failing = self.members.iter().filter(|other| other.discounted() > 0);
        let shares_broken_rollout = failing.any(|other| {
            other.observed.is_some_and(|theirs| {
                theirs.pods.new_revision_unready && theirs.template_hash == own.template_hash
            })
        });
        let has_ready_pods_of_it = own.pods.ready > 0 && !own.pods.rolling_out;
        member.discounted() == 0
            && member.record.unready.lost == 0
            && !own.pods.new_revision_unready
            && (!shares_broken_rollout || has_ready_pods_of_it)
    }

    /// Adds a member reason to each member with discounted replicas, unless a cap already explains
    /// them.
    pub fn explain_discounted(&mut self) {
        for member in &mut self.members {
            let Some(observed) = member.observed.filter(|_| member.discounted() > 0) else {
                continue;
            };
            let explained =
                |reason: &MemberReason| matches!(reason, MemberReason::NoRoom { capped: true, .. });
            if observed.pods.placed > observed.pods.ready {
                member.member_reasons.push(MemberReason::PodsNotReady);
            } else if !member.member_reasons.iter().any(explained) {
                member
                    .member_reasons
                    .push(match observed.pods.unschedulable {
                        0 => MemberReason::PodsNotCreated,
                        _ => MemberReason::PodsNotReady,
                    });
            }
        }
    }
}
