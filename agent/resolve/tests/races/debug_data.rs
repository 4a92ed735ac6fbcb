//! Debug data that is lacking, and that may be installed at any time.

use cairn_resolve::{ByteAccount, Event, Request};

use crate::{code::Call, world::World};

const CALLS: [Call; 3] = [(0, 0), (1, 1), (2, 2)];
const POOR: &str = "lib1:0 lib2:1 lib3:2";
const GOOD: &str = "lib1:0! lib2:1! lib3:2!";

fn started(has_wrong_debug_file: bool) -> World {
    let mut world = World::new();
    world.has_wrong_debug_file = has_wrong_debug_file;
    for pid in [1, 2] {
        world.host.start(pid, &[1, 2, 3]);
        (0..2).for_each(|_| assert_eq!(world.resolve(pid, &CALLS), POOR));
    }
    world
}

#[test]
fn debug_data_that_arrives_renames_what_was_known() {
    let mut world = started(false);
    world.debug_data = Some("!");
    assert_eq!(world.resolve(1, &CALLS), POOR);
    world.tell(Event::DebugDataArrived);
    (0..3).for_each(|_| assert_eq!(world.resolve(1, &CALLS), GOOD));
}

#[test]
fn debug_data_is_found_within_30_s_however_long_it_has_been_lacking() {
    for has_wrong_debug_file in [false, true] {
        let mut world = started(has_wrong_debug_file);
        for _ in 0..100 {
            world.wait(4);
            assert_eq!(world.resolve(1, &CALLS), POOR);
        }
        world.debug_data = Some("!");
        world.wait(30);
        assert_eq!(world.resolve(1, &CALLS), GOOD);
    }
}

#[test]
fn files_that_still_lack_it_share_one_look_and_need_no_reader() {
    let mut world = started(false);
    world.wait(5);
    let times = [1, 2].map(|pid| world.sample(pid, &CALLS));
    world.answer_all_but(|it| matches!(it, Request::DebugData(..) | Request::Names(..)));
    let files = world.asked.iter().map(|(_, request, _)| match &**request {
        Request::DebugData(_, files) => files.len(),
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(files), [3, 0]);
    world.answer_all_but(|it| matches!(it, Request::Names(..)));
    assert_eq!(times.map(|time| world.stack(time).unwrap()), [POOR; 2]);
}

#[test]
fn a_filling_queue_puts_off_the_search_for_30_s_at_most() {
    for has_wrong_debug_file in [false, true] {
        for (limit, seconds, names) in [(1 << 20, 5, GOOD), (1000, 5, POOR), (1000, 30, GOOD)] {
            let mut world = started(has_wrong_debug_file);
            world.debug_data = Some("!");
            world.wait(seconds);
            let time = world.sample(1, &CALLS);
            world.host.batch.samples[0].charge = ByteAccount::new(limit).charge(600);
            world.answer_all();
            assert_eq!(world.stack(time).unwrap(), names);
            assert_eq!(world.resolve(1, &CALLS), GOOD);
        }
    }
}
