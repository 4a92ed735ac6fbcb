//! Processes and libraries that come and go before the resolver has caught up.

use std::sync::Arc;

use cairn_ebpf::interpreted::Language;
use cairn_resolve::Time;
use cairn_unwind_tables::mix;

use crate::{
    code::PYTHON,
    world::{CALLS, World, whole},
};

#[test]
fn the_first_sample_is_whole_and_teaches_the_kernel() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    assert_eq!(world.resolve(1, &CALLS), whole(1, 2));
    assert_eq!(world.host.tasks[&1].entry.unwrap().set.span_count, 2);
}

#[test]
fn a_process_that_ends_after_one_sample_shows_the_kernel_its_interpreter() {
    for (library, expected) in [(2, None), (PYTHON, Some((1, Language::PYTHON)))] {
        let mut world = World::new();
        world.host.start(1, &[1, library]);
        world.sample(1, &CALLS);
        world.host.exit(1);
        world.answer_all();
        assert_eq!(world.program.map(|it| (it.loaded.key, it.interpreter.language)), expected);
    }
}

#[test]
fn a_program_is_familiar_from_its_third_process_and_never_after_a_stack_that_is_not_whole() {
    let mut world = World::new();
    world.deleted.insert(3);
    let familiar = [2, 2, 2, 2, 3, 2, 2, 2].into_iter().zip(1..).map(|(library, pid)| {
        world.host.start(pid, &[1, library]);
        world.resolve(pid, &CALLS);
        world.familiar
    });
    assert_eq!(Vec::from_iter(familiar), [0, 0, 1, 1, 0, 0, 0, 0].map(|it| it * mix(1, 0)));
}

#[test]
fn a_familiar_program_wakes_the_daemon_once_more_after_a_rest() {
    let mut world = World::new();
    let familiar = [0, 0, 0, 3, 4, 0].into_iter().zip(1..).map(|(rest, pid)| {
        world.host.start(pid, &[1, 2]);
        world.resolve(pid, &CALLS);
        world.wait(rest);
        world.familiar
    });
    assert_eq!(Vec::from_iter(familiar), [0, 0, 1, 1, 0, 1].map(|it| it * mix(1, 0)));
}

#[test]
fn a_stack_that_repeats_is_the_same_one_and_asks_nothing() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    (0..4).for_each(|_| drop(world.resolve(1, &CALLS)));
    let requests = world.requests;
    assert_eq!(world.resolve(1, &CALLS), whole(1, 2));
    assert!(Arc::ptr_eq(&world.delivered[3].stack, &world.delivered[4].stack));
    assert_eq!(world.requests, requests);
}

#[test]
fn a_library_that_is_replaced_before_it_is_read_keeps_its_own_names() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    let before = world.sample(1, &CALLS);
    world.host.load(1, 1, 3);
    assert_eq!(world.resolve(1, &CALLS), whole(1, 3));
    assert_eq!(world.stack(before), Some(whole(1, 2)));
}

#[test]
fn one_that_is_also_deleted_ends_the_stack_and_lends_no_name() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    let before = world.sample(1, &CALLS);
    world.host.load(1, 1, 3);
    world.deleted.insert(2);
    world.answer_all();
    assert_eq!(world.stack(before).unwrap(), "lib2+0x20f lib1:3 (unreadable_file)");
}

#[test]
fn the_kernels_walk_is_cut_where_its_mapping_set_was_stale() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    (0..3).for_each(|_| assert_eq!(world.resolve(1, &CALLS), whole(1, 2)));
    world.host.load(1, 1, 3);
    assert_eq!(world.resolve(1, &CALLS), "lib3:2 lib1:3 (mapping_changed)");
    assert_eq!(world.resolve(1, &CALLS), whole(1, 3));
}

#[test]
fn each_sample_meets_the_program_that_its_pid_ran_at_the_time() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    world.host.start(9, &[5, 6]);
    world.host.fork(1, 2);
    let forked = world.sample(2, &CALLS);
    world.host.exec(2, &[3, 4]);
    let execed = world.sample(2, &CALLS);
    world.host.exit(2);
    world.host.fork(9, 2);
    assert_eq!(world.resolve(2, &CALLS), whole(5, 6));
    assert_eq!([forked, execed].map(|it| world.stack(it).unwrap()), [whole(1, 2), whole(3, 4)]);
}

#[test]
fn a_process_from_before_the_start_is_read_unless_its_pid_has_been_reused() {
    let mut world = World::new();
    world.host.start_unseen(1, &[1, 2]);
    assert_eq!(world.resolve(1, &CALLS), whole(1, 2));
    world.host.start_unseen(2, &[3, 4]);
    let old = world.sample(2, &CALLS);
    world.drain();
    world.host.exit(2);
    world.host.fork(1, 2);
    world.answer_all();
    assert_eq!(world.stack(old).unwrap(), "(process_gone)");
}

#[test]
fn after_lost_records_only_what_is_unchanged_is_believed_until_it_is_read() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    world.host.losing = Some(world.host.tick());
    world.host.load(1, 1, 3);
    let in_the_gap = world.sample(1, &CALLS);
    world.host.stop_losing();
    world.answer_all();
    assert_eq!(world.stack(in_the_gap).unwrap(), "lib1:3 (no_mapping)");
    assert_eq!(world.resolve(1, &CALLS), whole(1, 3));
}

#[test]
fn a_process_whose_birth_was_lost_is_not_named_by_what_it_became() {
    let mut world = World::new();
    world.host.losing = Some(world.host.tick());
    world.host.start(1, &[1, 2]);
    world.sample(1, &CALLS);
    world.host.exec(1, &[3, 4]);
    world.host.stop_losing();
    world.answer_all();
    world.assert_all_true();
    assert_eq!(world.resolve(1, &CALLS), whole(3, 4));
}

#[test]
fn a_process_that_has_ended_is_forgotten() {
    let mut world = World::new();
    world.host.start(1, &[1, 2]);
    world.resolve(1, &CALLS);
    world.wait(1);
    assert!(world.memory("mappings") > 0);
    world.host.exit(1);
    world.wait(4);
    assert_eq!(world.memory("mappings"), 0);
}

#[test]
fn a_stack_that_repeats_in_another_library_is_not_the_same_one() {
    let (mut world, calls) = (World::new(), [(0, 0), (1, 15), (1, 2)]);
    world.host.start(1, &[1, 2]);
    (0..4).for_each(|_| assert_eq!(world.resolve(1, &calls), "lib1:0 lib2:15 lib2:2"));
    world.host.load(1, 1, 7);
    // Its frames are as large, so the kernel's old rules give the very same addresses.
    world.host.tasks.get_mut(&1).unwrap().slots.get_mut(&1).unwrap().1 = Time(0);
    assert_eq!(world.resolve(1, &calls), "lib7:2 (mapping_changed)");
}
