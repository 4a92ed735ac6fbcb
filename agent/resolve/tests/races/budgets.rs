//! Each budget, exhausted.

use cairn_resolve::{ByteAccount, Request, ResolverLimits};

use crate::world::{AMPLE, CALLS, World, whole};

#[test]
fn without_room_for_tables_stacks_say_so() {
    let mut world = World::with(AMPLE, 0, false);
    world.host.start(1, &[1, 2]);
    assert_eq!(world.resolve(1, &CALLS), "lib1:3 (memory_limit)");
    let requests = world.requests;
    assert_eq!(world.resolve(1, &CALLS), "lib1:3 (memory_limit)");
    assert_eq!((world.fault("shards_refused"), world.requests), (1, requests));
}

#[test]
fn names_stay_inside_their_limit_and_are_asked_for_again() {
    let mut world = World::with(ResolverLimits { names: 16 << 10, ..AMPLE }, 1, false);
    for _ in 0..2 {
        for pid in 1..30 {
            world.host.start(pid, &[pid.into(), 100]);
            (0..3).for_each(|_| assert_eq!(world.resolve(pid, &CALLS), whole(pid.into(), 100)));
            assert!(world.memory("names") <= 16 << 10, "{}", world.memory("names"));
        }
    }
}

#[test]
fn mappings_that_were_shed_are_read_again() {
    let mut world = World::with(ResolverLimits { mappings: 32 << 10, ..AMPLE }, 1, false);
    (1..40).for_each(|pid| world.host.start(pid, &[1, 2, 3, 4]));
    world.wait(1);
    assert!(world.fault("mappings_shed") > 10 && world.memory("mappings") <= 32 << 10);
    (1..40).for_each(|pid| assert_eq!(world.resolve(pid, &CALLS), whole(1, 2)));
}

#[test]
fn a_process_that_the_kernel_has_no_room_for_is_whole_and_is_offered_again() {
    let mut world = World::new();
    world.has_room_for_processes = false;
    world.host.start(1, &[1, 2]);
    assert_eq!(world.resolve(1, &CALLS), whole(1, 2));
    assert_eq!(world.fault("process_map_full"), 1);
    world.has_room_for_processes = true;
    assert_eq!(world.resolve(1, &CALLS), whole(1, 2));
    assert!(world.host.tasks[&1].entry.is_some());
}

#[test]
fn a_sample_that_needs_more_names_than_the_limit_gets_them() {
    let mut world = World::with(ResolverLimits { names: 4 << 10, ..AMPLE }, 1, false);
    world.host.start(1, &[1, 2, 3]);
    let calls = (0..3).flat_map(|slot| (1..15).map(move |function| (slot, function)));
    let stack = world.resolve(1, &Vec::from_iter([(0, 0)].into_iter().chain(calls)));
    assert_eq!(stack.matches(':').count(), 43, "{stack}");
    world.wait(1);
    assert!(world.memory("names") <= 4 << 10);
}

#[test]
fn a_sample_that_waits_in_a_full_queue_takes_no_more_room_and_keeps_its_stack() {
    for (limit, takes_more) in [(1 << 20, true), (1000, false)] {
        let (mut world, queue) = (World::new(), ByteAccount::new(limit));
        world.host.start(1, &[1, 2]);
        world.resolve(1, &CALLS);
        let time = world.sample(1, &[(0, 0), (1, 4), (0, 5)]);
        world.host.batch.samples[0].charge = queue.charge(600);
        world.drain();
        assert_eq!((world.stack(time), queue.used() > 600), (None, takes_more));
        world.host.load(1, 1, 3);
        world.answer_all();
        assert_eq!((world.stack(time).unwrap(), queue.used()), ("lib1:0 lib2:4 lib1:5".into(), 0));
    }
}

#[test]
fn a_finished_deferred_walk_waits_as_its_pcs_in_a_full_queue() {
    for (limit, takes_more) in [(1 << 20, true), (1000, false)] {
        let (mut world, queue) = (World::new(), ByteAccount::new(limit));
        world.host.start(1, &[1, 2]);
        let time = world.sample(1, &CALLS);
        assert!(world.host.batch.samples[0].copy.is_some());
        world.host.batch.samples[0].charge = queue.charge(600);
        world.answer_all_but(|it| matches!(it, Request::Names(..)));
        let pcs = 8 * (CALLS.len() as u64 - 1);
        assert_eq!((world.stack(time), queue.used() > 600 + pcs), (None, takes_more));
        world.host.load(1, 1, 3);
        world.answer_all();
        assert_eq!((world.stack(time).unwrap(), queue.used()), (whole(1, 2), 0));
    }
}

#[test]
fn a_walk_that_waits_as_its_pcs_says_so_if_its_mappings_are_shed() {
    let mut world = World::with(ResolverLimits { mappings: 32 << 10, ..AMPLE }, 1, false);
    let (queue, is_names) =
        (ByteAccount::new(1000), |it: &Request| matches!(it, Request::Names(..)));
    world.host.start(1, &[1, 2]);
    let time = world.sample(1, &CALLS);
    world.host.batch.samples[0].charge = queue.charge(600);
    world.answer_all_but(is_names);
    (2..400).for_each(|pid| world.host.start(pid, &[1]));
    world.wait(2);
    world.sample(1, &CALLS);
    world.answer_all_but(is_names);
    world.answer_all();
    assert_eq!(world.stack(time).unwrap().trim(), "(mapping_changed)");
}
