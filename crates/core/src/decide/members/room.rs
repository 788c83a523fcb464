//! Spill-over: detects members that are full, which means that they have no room for their desired
//! replicas.

use super::Member;
use crate::{
    api::WaitReason,
    decision::MemberReason,
    policy::Policy,
    state::{Cap, NoRoomCause},
    timers::{Timers, growing_wait},
};

/// Caps a member that has been full for `spillAfter`, and later tries its full share again. The
/// wait doubles after each failed try, up to 16 times the first wait.
pub(super) fn track(policy: &Policy, member: &mut Member, runs_pods: bool, timers: &mut Timers) {
    let Some(observed) = member.observed else {
        return;
    };
    let replicas = member.replicas();
    let (name, record) = (Some(member.name), &mut member.record);
    let scheduled = (observed.pods.placed).saturating_sub(observed.pods.awaiting_scheduler);
    let runs = scheduled.clamp(0, replicas);
    let turned_away = observed.turns_pods_away();
    // Not every kind reports that its pods are refused, so pods that are not created also count as
    // lack of room. They count only if all existing pods are Ready, because a StatefulSet waits for
    // one pod to become Ready before it creates the next.
    let not_created = runs_pods && !turned_away && observed.pods.ready >= observed.pods.placed;
    let full = (turned_away || not_created) && runs < replicas.min(record.desired);
    let cause = if not_created {
        NoRoomCause::NotCreated
    } else {
        NoRoomCause::Unschedulable
    };

    let progress = record.starting.filter(|_| not_created);
    record.full_since = full.then(|| {
        let since = record.full_since.unwrap_or(timers.now);
        progress.map_or(since, |progress| since.max(progress.since))
    });
    let spills = record.full_since.is_some_and(|since| {
        // Pods are briefly not created in every scale-up, so this wait is not shown in the status.
        if not_created {
            timers.waited(since, policy.spill_after)
        } else {
            timers.waited_for(WaitReason::Spill, name, since, policy.spill_after)
        }
    });
    if policy.duplicated() {
        // Under Duplicated each member runs its own count, so nothing can spill over.
        record.cap = None;
    } else if spills {
        let attempts = |old: &Cap| old.attempts.saturating_add(old.trying.into());
        record.cap = Some(Cap {
            replicas: runs,
            refusal: observed.replica_failure.clone(),
            cause,
            attempts: record.cap.as_ref().map_or(1, attempts),
            settled_since: None,
            trying: false,
        });
    }

    let proven = match &record.cap {
        Some(cap) if cap.cause == NoRoomCause::NotReady => observed.pods.ready.min(replicas),
        _ => runs,
    };
    match &mut record.cap {
        // A try succeeds when the member runs all its desired replicas, and either those exceed the
        // cap or its ideal share fits under the cap.
        Some(cap) if cap.trying => {
            let passed = record.desired > cap.replicas || record.ideal_share <= cap.replicas;
            if passed && proven >= record.desired {
                record.cap = None;
            }
        }
        // A pod that was judged late has become Ready after all, so the cap is lifted.
        Some(cap) if cap.cause == NoRoomCause::NotReady && proven > cap.replicas => {
            record.cap = None;
        }
        Some(cap) => {
            cap.replicas = cap.replicas.max(proven);
            if !full {
                let settled = *cap.settled_since.get_or_insert(timers.now);
                let wait = policy.failback_after.max(policy.settings.sync_period);
                // The wait does not grow while no other member can serve what this one lacks.
                let urgent =
                    record.recent.overloaded_since.is_some() || record.recent.had_shortfall;
                let attempts = if urgent { 1 } else { cap.attempts };
                cap.trying = timers.waited_for(
                    WaitReason::RoomRetry,
                    name,
                    settled,
                    growing_wait(wait, attempts),
                );
            }
        }
        None => {}
    }

    member.member_reasons.extend(match &record.cap {
        Some(cap) => Some(MemberReason::NoRoom {
            runs: cap.replicas,
            refusal: cap.refusal.clone(),
            cause: cap.cause,
            capped: true,
        }),
        None => (full && turned_away).then(|| MemberReason::NoRoom {
            runs,
            refusal: observed.replica_failure.clone(),
            cause,
            capped: false,
        }),
    });
}
