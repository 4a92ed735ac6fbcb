//! Replies that are late, bad, or never come.

use cairn_profile::Reason;
use cairn_resolve::{DEADLINE, Event, Reply, Request};

use crate::world::{CALLS, World, whole};

fn is_second_table(request: &Request) -> bool {
    matches!(request, Request::Table(it, _) if it.file.id.0 == 2)
}

/// With one sample that waits for the table of library 2.
fn waiting() -> (World, cairn_resolve::Time) {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    let time = world.sample(1, &CALLS);
    world.answer_all_but(is_second_table);
    assert_eq!((world.stack(time), world.asked.len()), (None, 1));
    (world, time)
}

#[test]
fn a_late_reply_holds_up_no_other_process_and_outlasts_its_own() {
    let (mut world, time) = waiting();
    world.host.start(2, &[1, 3]);
    let other = world.sample(2, &CALLS);
    world.host.exit(1);
    world.answer_all_but(is_second_table);
    assert_eq!(world.stack(other), Some(whole(1, 3)));
    world.wait(DEADLINE.as_secs() - 2);
    world.answer_all();
    assert_eq!(world.stack(time), Some(whole(1, 2)));
}

#[test]
fn without_a_reply_a_sample_is_marked_at_the_deadline_and_the_next_does_not_wait() {
    let (mut world, time) = waiting();
    world.wait(DEADLINE.as_secs() + 1);
    assert!(world.stack(time).unwrap().ends_with("(unreadable_file)"));
    assert_eq!(world.fault("waits_timed_out"), 1);
    world.host.tasks.get_mut(&1).unwrap().entry = None;
    let next = world.sample(1, &CALLS);
    world.answer_all_but(is_second_table);
    assert_eq!(world.stack(next).unwrap(), "lib2:2 lib1:3 (unreadable_file)");
    world.assert_all_true();
}

#[test]
fn an_overdue_request_lets_its_samples_go_and_its_reply_serves_the_next() {
    let (mut world, time) = waiting();
    world.tell(Event::Overdue(world.asked[0].0));
    world.answer_all();
    assert_eq!(world.stack(time).unwrap(), "lib2:2 lib1:3 (unreadable_file)");
    world.host.fork(1, 2);
    world.host.tasks.get_mut(&2).unwrap().entry = None;
    assert_eq!(world.resolve(2, &CALLS), whole(1, 2));
}

#[test]
fn a_refusal_gives_the_stack_its_reason() {
    let (mut world, time) = waiting();
    let (id, ..) = world.asked.remove(0);
    world.tell(Event::Reply(id, Reply::Refused(Reason::MalformedFile)));
    world.answer_all();
    assert_eq!(world.stack(time).unwrap(), "lib2:2 lib1:3 (malformed_file)");
}

#[test]
fn a_file_that_changes_while_it_is_read_is_opened_afresh_once() {
    for (changes, expected) in [(1, whole(1, 2)), (2, "lib2+0x20f lib1:3 (unreadable_file)".into())]
    {
        let (mut world, time) = waiting();
        for _ in 0..changes {
            let (id, ..) = world.asked.remove(0);
            world.tell(Event::Reply(id, Reply::Nothing));
            world.answer_all_but(is_second_table);
        }
        world.answer_all();
        assert_eq!((world.stack(time), world.fault("reads_abandoned")), (Some(expected), changes));
    }
}

#[test]
fn a_file_whose_names_are_refused_is_left_alone_and_then_named() {
    let is_names = |it: &Request| matches!(it, Request::Names(it, ..) if it.file.id.0 == 2);
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    world.sample(1, &CALLS);
    world.answer_all_but(is_names);
    let (id, ..) = world.asked.remove(0);
    world.tell(Event::Reply(id, Reply::Refused(Reason::UnreadableFile)));
    assert_eq!(world.resolve(1, &CALLS), "lib1:0 lib1:1 lib2+0x210 lib1:3");
    world.wait(11);
    assert_eq!(world.resolve(1, &CALLS), whole(1, 2));
}

#[test]
fn new_addresses_that_come_in_quick_succession_share_one_request() {
    let mut world = World::with(crate::world::AMPLE, 1, false);
    world.is_watched = false;
    world.host.start(1, &[1]);
    assert_eq!(world.resolve(1, &[(0, 0), (0, 1)]), "lib1:0 lib1:1");
    let before = world.requests;
    let times = [2, 3, 4].map(|function| {
        let time = world.sample(1, &[(0, 0), (0, function)]);
        world.answer_all();
        time
    });
    assert_eq!((world.requests, world.stack(times[0])), (before, None));
    world.wait(3);
    world.answer_all();
    assert_eq!((world.requests, world.stack(times[2])), (before + 1, Some("lib1:0 lib1:4".into())));

    let wanted = world.sample(1, &[(0, 0), (0, 5)]);
    world.answer_all();
    assert_eq!(world.stack(wanted), None);
    world.tell(cairn_resolve::Event::Hurry);
    world.answer_all();
    assert_eq!(world.stack(wanted), Some("lib1:0 lib1:5".into()));
}

#[test]
fn a_file_that_waits_for_its_turn_is_asked_once_for_all_its_names() {
    let mut world = World::new();
    world.host.start(1, &[1, 2, 3, 4, 5, 6]);
    world.resolve(1, &Vec::from_iter((0..6).map(|slot| (slot, slot))));
    world.resolve(1, &[(0, 0)]);
    let before = world.requests;
    for function in 7..12 {
        (1..6).for_each(|slot| _ = world.sample(1, &[(0, 0), (slot, function)]));
        world.drain();
    }
    world.answer_all();
    world.assert_all_true();
    // The first two were asked at once, and so again.
    assert_eq!(world.requests - before, 5 + 2);
}

#[test]
fn files_that_hang_do_not_hold_back_the_names_of_another() {
    let mut world = World::new();
    world.host.start(1, &[1, 2, 3, 4]);
    world.host.start(2, &[1, 4]);
    world.resolve(1, &[(0, 0), (1, 1), (2, 2), (3, 3)]);
    world.resolve(2, &[(0, 0), (1, 3)]);
    world.resolve(2, &[(0, 0)]);
    (1..4).for_each(|slot| _ = world.sample(1, &[(0, 0), (slot, 7)]));
    let other = world.sample(2, &[(0, 0), (1, 7)]);
    world.wait(3);
    world.answer_all_but(|it| matches!(it, Request::Names(it, ..) if it.file.id.0 < 4));
    assert_eq!(world.stack(other), Some("lib1:0 lib4:7".into()));
}
