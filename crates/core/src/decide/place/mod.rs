//! Stage three computes each member's share of the total, and the next write towards that share.

mod constraints;
mod fixed_split;
mod late_starters;
pub(crate) mod member_hpa;
mod moves;
pub(crate) mod redundancy;
mod replica_limit;
mod request;
mod sizing;
mod strategy;

pub(crate) use replica_limit::divide_replica_limit;
pub(crate) use request::{Demand, Request};
pub(crate) use sizing::Sizing;

use crate::{
    api::WaitReason,
    decide::members::{FleetState, Role, pods_covering},
    decision::{HpaWrite, MemberReason, Protection, Write},
    policy::Policy,
    state::{MoveEvidence, ScaleEvent, record_scale_event},
    timers::Timers,
};
use strategy::{Amount, IdealShares, MemberLoad};

pub(crate) struct Placed {
    /// Each member's share, in the order of `fleet.members`.
    pub shares: Vec<i32>,
    pub shortfall: i32,
    pub protection: Option<Protection>,
    pub writes: Vec<Write>,
    pub hpa_writes: Vec<HpaWrite>,
}

impl Placed {
    /// Returns a placement that leaves every member at its desired replicas and writes nothing.
    pub fn as_desired(fleet: &FleetState) -> Self {
        Self {
            shares: fleet
                .members
                .iter()
                .map(|member| member.record.desired)
                .collect(),
            shortfall: 0,
            protection: None,
            writes: Vec::new(),
            hpa_writes: Vec::new(),
        }
    }
}

/// Computes the placement, but drops its writes and restores the members' records, so that each dry
/// run starts from what the members run.
pub(crate) fn dry_run(
    policy: &Policy,
    fleet: &mut FleetState,
    request: &Request,
    timers: &mut Timers,
) -> Placed {
    let records: Vec<_> = fleet.members.iter().map(|m| m.record.clone()).collect();
    let placed = place(policy, fleet, request, &mut MoveEvidence::default(), timers);
    for (member, record) in fleet.members.iter_mut().zip(records) {
        member.record = record;
    }
    Placed {
        writes: Vec::new(),
        ..placed
    }
}

pub(crate) fn place(
    policy: &Policy,
    fleet: &mut FleetState,
    request: &Request,
    evidence: &mut MoveEvidence,
    timers: &mut Timers,
) -> Placed {
    let total = request.total;
    expire_reservations(policy, fleet, request, timers);
    fixed_split::track(policy, fleet, request.loads, evidence);
    let mut members = constraints::of(policy, fleet);
    let loads = track_loads(policy, fleet, request, timers);
    let ideal_shares = strategy::ideal_shares(
        policy,
        &members,
        request,
        loads.as_deref(),
        fleet.partial,
        amount(policy, fleet, request),
    );
    set_ideal_shares(fleet, &ideal_shares, timers);
    let (sizing, amount) = (Sizing::of(policy, fleet), amount(policy, fleet, request));
    for (member, &ideal_share) in members.iter_mut().zip(&ideal_shares.shares) {
        member.ideal_share = ideal_share;
    }
    expire_scale_downs(policy, fleet, request, timers);

    // As in the HPA, the maximum needs no metrics to be enforced.
    let counted = if policy.duplicated() {
        fleet.current(policy)
    } else {
        fleet.current(policy) - fleet.discounted()
    };
    let above_max = total >= request.max && counted > request.max;
    let may_shrink = !fleet.partial || (above_max && !fleet.any_blind());
    if request.fall > 0 && may_shrink && !policy.follows_load() && !policy.duplicated() {
        late_starters::cap(policy, fleet, (total, request.fall), timers.now);
        members = constraints::of(policy, fleet);
    }

    let divide = |members: &[_]| strategy::shares(policy, members, amount, may_shrink);
    let mut shares = divide(&members);
    let protection = redundancy::add_spares(policy, &mut members, request, &mut shares, divide);
    if let Some(floors) = member_hpa::floors(policy, fleet, &members, request, &shares) {
        for (index, floor) in floors.into_iter().enumerate() {
            members[index].hpa_floor = floor;
            let kept = (floor > shares[index]).then_some(MemberReason::KeptForMemberHpa);
            fleet.members[index].member_reasons.extend(kept);
        }
        shares = divide(&members);
    }
    // While a full member is tried again, the others keep the replicas that spilled over, so a
    // failed try moves nothing. That takes two divisions: `shares` with the cap and `tried`
    // without.
    let tried = if members.iter().any(|it| it.room_to_try > it.room) {
        let with_room = |it: &constraints::Constraint| constraints::Constraint {
            room: it.room_to_try,
            redundancy_floor: 0,
            ..*it
        };
        let mut members: Vec<_> = members.iter().map(with_room).collect();
        let mut tried = divide(&members);
        redundancy::add_spares(policy, &mut members, request, &mut tried, divide);
        tried
    } else {
        shares.clone()
    };

    // A try cannot succeed while the replicas for it stay with other members' HPAs. The cap then
    // limits nothing, so it is lifted.
    if may_shrink && members.iter().any(|it| it.hpa_floor > 0) {
        for ((member, constraint), &tried) in fleet.members.iter_mut().zip(&members).zip(&tried) {
            let fits = tried <= constraint.room.min(member.ready());
            member.record.cap.take_if(|cap| cap.trying && fits);
        }
    }

    let placed = constraints::capacity(&members, &shares);
    let needed = match policy.duplicated() {
        true => placed,
        false => sizing.capacity(total),
    };
    for ((share, member), constraint) in shares.iter_mut().zip(&mut fleet.members).zip(&members) {
        member.record.recent.had_shortfall = placed < needed;
        let reserved = constraint.reserved.min(constraint.room);
        if reserved > *share {
            *share = reserved;
            member.member_reasons.push(MemberReason::Returning);
        }
    }
    let goal = moves::Goal {
        members: &members,
        shares: &shares,
        tried: &tried,
        // Under Duplicated and below the maximum, the other members can still grow to take a
        // draining member's load, so the pods in use are kept until they have.
        needed: match policy.duplicated() {
            true if total < request.max => needed.max(request.capacity_in_use),
            true => needed,
            false => needed.max(request.capacity_in_use.min(sizing.capacity(request.max))),
        },
        capacity_in_use: request.capacity_in_use,
        max: request.max.max(total),
        may_shrink,
    };
    let writes = moves::step(policy, fleet, &goal, timers);
    Placed {
        shares,
        shortfall: pods_covering(needed - placed, fleet.capacity_one),
        protection,
        writes,
        hpa_writes: Vec::new(),
    }
}

fn amount(policy: &Policy, fleet: &FleetState, request: &Request) -> Amount {
    if !fleet.is_uneven() || policy.duplicated() || request.exact {
        return Amount::Pods(request.total);
    }
    Amount::Capacity {
        capacity: Sizing::of(policy, fleet).capacity(request.total),
        min: request.min.min(request.total),
        max: request.max.max(request.total),
    }
}

/// Returns each member's load if the shares are to follow it, and records since when each member
/// has been overloaded.
fn track_loads(
    policy: &Policy,
    fleet: &mut FleetState,
    request: &Request,
    timers: &mut Timers,
) -> Option<Vec<MemberLoad>> {
    let is_fixed = fleet.active().any(|it| it.record.fixed_split.is_some());
    let Some(loads) = request.loads.filter(|_| policy.follows_load() && !is_fixed) else {
        for member in &mut fleet.members {
            member.record.recent.overloaded_since = None;
        }
        return None;
    };
    let members = fleet.members.iter_mut().zip(loads);
    let loads = members.map(|(member, load)| {
        let predicted_level = load.predicted / f64::from(member.record.ideal_share.max(1));
        let is_above = policy.is_above_tolerance(load.level.max(predicted_level));
        let since = &mut member.record.recent.overloaded_since;
        *since = is_above.then(|| since.unwrap_or(timers.now));
        MemberLoad {
            replicas: load.replicas.max(load.predicted),
            understated: load.understated,
            overloaded: since.is_some_and(|since| timers.waited(since, policy.up.window)),
            starting: moves::is_starting(policy, member, timers),
        }
    });
    Some(loads.collect())
}

fn set_ideal_shares(fleet: &mut FleetState, ideal_shares: &IdealShares, timers: &Timers) {
    for (index, member) in fleet.members.iter_mut().enumerate() {
        let given_up = ideal_shares.given_up.get(index).copied().unwrap_or(0);
        if given_up > 0 && member.role == Role::Active {
            let (at, by) = (timers.now, given_up);
            record_scale_event(
                &mut member.record.pending_scale_downs,
                ScaleEvent { at, by },
            );
        }
        member.record.ideal_share = ideal_shares.shares[index];
    }
}

/// Subtracts from a fleet-wide count what the strategy would give the awaited members, which have
/// never been read. Those probably run their part already, so the others must not make up for it.
pub(crate) fn without_awaited(policy: &Policy, fleet: &FleetState, count: i32) -> i32 {
    if !fleet.members.iter().any(|member| member.awaited) {
        return count;
    }
    count - strategy::part_of_awaited(&constraints::of(policy, fleet), count)
}

/// Ends the reservation of a returning member's earlier share one scale-down window after its pods
/// have started.
fn expire_reservations(
    policy: &Policy,
    fleet: &mut FleetState,
    request: &Request,
    timers: &mut Timers,
) {
    for member in fleet.members.iter_mut().filter(|it| it.is_active()) {
        let Some(mut reserved) = member.record.reserved.take().filter(|_| !request.exact) else {
            continue;
        };
        reserved.replicas = reserved.replicas.min(request.max).min(member.rule.max);
        let cannot_start = member.discounted() > 0 || member.record.cap.is_some();
        if member.ready() >= reserved.replicas || cannot_start {
            reserved.started.get_or_insert(timers.now);
        }
        // Even with no window, the pods must be measured once before they can be called idle.
        let window = policy.down.window.max(policy.settings.sync_period);
        let (reason, name) = (WaitReason::ScaleDownWindow, Some(member.name));
        let over = |started| timers.waited_for(reason, name, started, window);
        member.record.reserved = (!reserved.started.is_some_and(over)).then_some(reserved);
    }
}

/// Drops the pending scale-downs whose scale-down window has passed, so that their replicas can be
/// removed. All are dropped at once if the total falls to the maximum or to an exact count.
fn expire_scale_downs(
    policy: &Policy,
    fleet: &mut FleetState,
    request: &Request,
    timers: &mut Timers,
) {
    let forced = request.fall > 0 && (request.exact || request.total >= request.max);
    for member in &mut fleet.members {
        let (reason, name) = (WaitReason::ScaleDownWindow, Some(member.name));
        let pending_scale_downs = &mut member.record.pending_scale_downs;
        pending_scale_downs.retain(|scale_down| {
            !forced && !timers.waited_for(reason, name, scale_down.at, policy.down.window)
        });
    }
}
