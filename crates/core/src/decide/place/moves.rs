//! Computes the next write for each member. In a move, the receiving members scale up first, and
//! the giving members scale down only as the new pods become Ready.

use super::{
    constraints::Constraint,
    strategy::{Division, claims},
};
use crate::{
    decide::members::{FleetState, Member, contested, correction_must_wait, pods_covering, sum},
    decision::{MemberReason, Write, WriteTarget},
    policy::Policy,
    state::Progress,
    timers::Timers,
};

pub(super) struct Goal<'a> {
    pub members: &'a [Constraint],
    /// Each member's share, in the order of `fleet.members`.
    pub shares: &'a [i32],
    /// The shares if the full members that are being tried again turn out to have room.
    pub tried: &'a [i32],
    /// The Ready capacity that the fleet must keep during a move.
    pub needed: i32,
    /// The Ready capacity that the measured load needs.
    pub capacity_in_use: i32,
    /// The upper bound of the total, or the total itself if that is higher.
    pub max: i32,
    pub may_shrink: bool,
}

impl Goal<'_> {
    fn wanted(&self, member: usize) -> i32 {
        self.shares[member].max(self.tried[member])
    }
}

pub(super) fn step(
    policy: &Policy,
    fleet: &mut FleetState,
    goal: &Goal,
    timers: &mut Timers,
) -> Vec<Write> {
    let mut next = grow(policy, fleet, goal);
    shrink(policy, fleet, goal, &mut next);
    let moving = fleet
        .active()
        .any(|member| member.member_reasons.contains(&MemberReason::Giving));

    let mut writes = Vec::new();
    let members = fleet.members.iter_mut().enumerate();
    for (index, member) in members.filter(|(_, member)| member.is_active()) {
        let (from, to, share) = (member.replicas(), next[index], goal.shares[index]);
        if member.is_on_hold() {
            member.record.desired = from;
            continue;
        }
        track_progress(member, to.min(share), timers);
        // If the surge limit keeps a returning member below its share, no more pods will start
        // there, so the scale-down window of its reservation begins now.
        if to < share
            && member.ready() >= to
            && let Some(reserved) = &mut member.record.reserved
        {
            reserved.started.get_or_insert(timers.now);
        }
        // Once a receiving member's replicas are discounted, the giving member's share grows to
        // cover them and the move seems over. `in_move` keeps the move as the reported cause.
        let (waited_for, discounted) = (moving && member.ready() < share, member.discounted() > 0);
        let unready = &mut member.record.unready;
        if !discounted {
            unready.in_move = waited_for && unready.lost == 0 && !unready.missing.is_empty();
        }
        if unready.in_move || (waited_for && !discounted) {
            let stalled = discounted || (to >= share && !is_starting(policy, member, timers));
            member.member_reasons.push(MemberReason::Taking { stalled });
        }
        member
            .member_reasons
            .extend((to < share).then_some(MemberReason::SurgeLimited));
        member
            .member_reasons
            .extend((!member.admitted).then_some(MemberReason::Draining));

        let growth = to > member.record.desired.max(from);
        if to != from && (growth || !correction_must_wait(policy, member, timers)) {
            member.record.in_flight.record(from, to, timers.now);
            if to > from && member.hpa_can_scale(policy) {
                member.remember_raise(timers.now);
            }
            let target = WriteTarget::Member(member.name.clone());
            writes.push(Write {
                target,
                from,
                to,
                only_if_unchanged: false,
            });
        }
        // Replicas that a rival added are not recorded as desired, even if they must stay for now.
        member.record.desired = to.min(member.record.desired.max(goal.wanted(index)));
    }
    writes
}

/// How far the members' replicas may exceed the maximum during a move, which is by 25%.
pub(super) fn surge(max: i32) -> i32 {
    max.cast_unsigned().div_ceil(4).cast_signed()
}

/// Raises members towards their shares, until their sum reaches the surge limit. Discounted
/// replicas are no part of that sum, and Duplicated has no limit.
fn grow(policy: &Policy, fleet: &FleetState, goal: &Goal) -> Vec<i32> {
    let members = &fleet.members;
    let ceiling = if policy.duplicated() {
        i32::MAX
    } else {
        sum([goal.max, surge(goal.max), fleet.discounted()])
    };
    let if_active = |index: usize, level: i32| if members[index].is_active() { level } else { 0 };
    let occupied = |index: usize| {
        let member = &members[index];
        // A contested member counts for its desired replicas, because a rival's count that is not
        // corrected at once must not keep the others from growing.
        let standing = match contested(member) {
            Some(_) if !member.last_written_by_us() => member.record.desired,
            _ => member.replicas(),
        };
        member.record.in_flight.highest(standing)
    };
    let equally = claims(goal.members, |_| 1);
    // fedhpa's last write to a blind member may have arrived, so the higher count is assumed.
    let unobserved = sum(fleet
        .blind()
        .map(|member| member.replicas().max(member.record.desired)));
    let mut next = Division::new(&equally, ceiling - unobserved)
        .grant(|index| if_active(index, occupied(index)))
        .fill(|index| if_active(index, goal.shares[index]))
        .fill(|index| if_active(index, goal.tried[index]))
        .shares();
    // A scale-up in flight counts against the surge limit, but is not repeated if that would now
    // exceed the limit.
    let excess = (sum(next.iter().copied()).saturating_add(unobserved) - ceiling).max(0);
    for (index, next) in next.iter_mut().enumerate() {
        *next = goal
            .wanted(index)
            .min(*next - excess)
            .max(members[index].replicas());
    }
    next
}

/// Lowers members towards their shares. Replicas that are not Ready are removed without waiting for
/// other members. Ready ones are removed only as far as the fleet keeps the needed Ready
/// capacity, even if every scale-down in flight takes effect.
fn shrink(policy: &Policy, fleet: &mut FleetState, goal: &Goal, next: &mut [i32]) {
    let sure = |it: &Member| it.capacity(it.record.in_flight.lowest(it.ready()));
    let mut sure_in_all = sum(fleet.active().map(sure));
    // If the surge limit keeps a member below its share, pending scale-downs do not wait. That
    // member needs the replicas now, and the others only might need theirs again.
    let mut members = fleet.members.iter().zip(&*next).zip(goal.shares);
    let surge_limited = members.any(|((member, next), share)| member.is_active() && next < share);
    // Draining members scale down first. Under Duplicated they go last, because the other members
    // wait for fewer Ready pods than they do.
    for staying in [policy.duplicated(), !policy.duplicated()] {
        for (index, member) in fleet.members.iter_mut().enumerate() {
            let wanted = goal.wanted(index);
            let writable = member.is_active() && !member.is_on_hold();
            // A cluster is often drained because it is sick, so missing metrics do not stop that.
            // The total cannot fall meanwhile, and the fleet keeps as many Ready pods.
            let may_shrink = goal.may_shrink || member.is_last_resort;
            if !writable || !may_shrink || member.is_leaving() == staying || next[index] <= wanted {
                continue;
            }
            let keep = kept_beyond_share(member, wanted, surge_limited);
            let elsewhere = (sure_in_all - sure(member)).max(0);
            let pods_for = |capacity: i32| {
                pods_covering(capacity - elsewhere, member.pod_capacity).min(member.ready())
            };
            // Under Duplicated a member does not wait for all the others' pods to be Ready. It
            // keeps only the Ready pods that the measured load needs.
            let indispensable = if policy.duplicated() && staying {
                let in_use = pods_for(goal.capacity_in_use);
                in_use.min(goal.max).min(member.rule.max)
            } else {
                pods_for(goal.needed)
            };
            if indispensable > keep {
                member.member_reasons.push(MemberReason::Giving);
            }
            next[index] = next[index].min(keep.max(indispensable));
            sure_in_all = elsewhere.saturating_add(sure(member).min(member.capacity(next[index])));
        }
    }
}

/// Returns the replicas that a member above its share keeps, however many pods are Ready elsewhere.
fn kept_beyond_share(member: &mut Member, share: i32, surge_limited: bool) -> i32 {
    let record = &member.record;
    let may_wait = !surge_limited && !member.is_last_resort;
    let pending_scale_downs = record.pending_scale_downs.iter().filter(|_| may_wait);
    let with_pending_scale_downs =
        share.saturating_add(sum(pending_scale_downs.map(|scale_down| scale_down.by)));
    let keep = with_pending_scale_downs
        .min(member.rule.max)
        .min(record.desired)
        .max(share);
    if keep > share {
        member.member_reasons.push(MemberReason::Stabilizing);
    }
    // A full member is not scaled down for spill-over during a rollout. A lower count would make
    // the workload's controller remove more old pods, whose replacements have no room either.
    if record.full_since.is_some()
        && member
            .observed
            .is_some_and(|observed| observed.pods.rolling_out)
    {
        keep.max(record.desired.min(record.ideal_share))
    } else {
        keep
    }
}

fn track_progress(member: &mut Member, wanted: i32, timers: &Timers) {
    let ready = member.ready();
    let starting = &mut member.record.starting;
    if ready >= wanted {
        *starting = None;
    } else if starting.is_none_or(|progress| ready > progress.ready) {
        *starting = Some(Progress {
            since: timers.now,
            ready,
        });
    }
}

/// Whether the member lacks Ready pods but is still expected to get them. It is while its last
/// progress is more recent than the startup time plus a grace of at most 4 sync periods.
pub(super) fn is_starting(policy: &Policy, member: &Member, timers: &mut Timers) -> bool {
    let grace = policy.spill_after.min(policy.settings.sync_period * 4);
    let patience = member.startup_time.saturating_add(grace);
    member
        .record
        .starting
        .is_some_and(|progress| !timers.waited(progress.since, patience))
}
