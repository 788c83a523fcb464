//! When the total falls, fedhpa removes replicas whose pods are late to start before it removes
//! another member's Ready pods.

use jiff::Timestamp;

use crate::{
    decide::members::{FleetState, sum},
    decision::MemberReason,
    policy::Policy,
    state::{Cap, NoRoomCause},
};

/// Caps a member with late pods as if it had no room. Otherwise the next evaluation would give it
/// those replicas again.
pub(super) fn cap(
    policy: &Policy,
    fleet: &mut FleetState,
    (total, fall): (i32, i32),
    now: Timestamp,
) {
    let desired = sum(fleet.active().map(|member| member.record.desired)) - fleet.discounted();
    let in_move = desired > total.saturating_add(fall);
    if fall == 0 || in_move {
        return;
    }
    let active = fleet.active();
    let mut ready_to_lose = sum(active.map(|it| (it.ready() - it.record.ideal_share).max(0)));
    for member in fleet.members.iter_mut().filter(|it| it.is_active()) {
        let on_time = (member.replicas() - member.late_starters(policy, now)).max(member.rule.min);
        let dropped = (member.record.ideal_share - on_time).min(ready_to_lose);
        // A member whose ideal share is above its replicas is receiving a move. It needs no cap,
        // because a move removes no Ready pod before its replacement is Ready.
        let grows = member.record.ideal_share > member.replicas();
        if dropped <= 0 || grows || on_time >= member.replicas() || member.record.cap.is_some() {
            continue;
        }
        ready_to_lose -= dropped;
        let (replicas, cause) = (member.record.ideal_share - dropped, NoRoomCause::NotReady);
        member.record.cap = Some(Cap {
            replicas,
            refusal: None,
            cause,
            attempts: 1,
            settled_since: None,
            trying: false,
        });
        member.member_reasons.push(MemberReason::NoRoom {
            runs: replicas,
            refusal: None,
            cause,
            capped: true,
        });
    }
}
