//! Rollups stand in for buckets, and nothing is lost with one.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use cairn_profile::{ProfileType, Sample};
use cairn_store::{Selection, Store, StoreSettings};
use tempfile::tempdir;

use crate::{
    agent::Agent,
    made::{at, budget, files, folded, open, profile, run, sample, settings},
    support::{Lab, eventually},
};

const ALL: &str = "a;main;f 2\nb;main;g 1\nballast;main 1\n";

/// A sample that makes its segment large enough for a rollup, and takes no room in that.
pub fn ballast(second: u64) -> Sample {
    let mut random = fastrand::Rng::with_seed(1);
    let thread = String::from_iter((0..3 << 20).map(|_| random.alphanumeric()));
    sample(second, &format!("comm=ballast thread={thread}"), "main")
}

/// Returns how many segments have got a rollup.
pub fn roll_up(store: &Store) -> usize {
    std::iter::repeat_with(|| store.roll_up(&budget())).take_while(|it| *it).count()
}

fn fill(directory: &Path) {
    let [a, b] = ["comm=a pod=x pid=1", "comm=b pod=y pid=2"];
    let samples = [sample(5, a, "main;f"), sample(4000, a, "main;f"), sample(5, b, "main;g")];
    run(directory, 0..7200, &[&samples[..], &[ballast(5)]].concat());
}

fn rollups(directory: &Path) -> Vec<PathBuf> {
    let all = files(directory, "segments").into_iter();
    all.filter(|it| it.to_string_lossy().ends_with("-rollup")).collect()
}

#[test]
fn whole_hours_need_no_bucket_unless_a_pid_is_asked_for() {
    let directory = tempdir().unwrap();
    fill(directory.path());
    let (store, _writer) = open(directory.path());
    assert_eq!(roll_up(&store), 1);
    let segment = rusqlite::Connection::open(&files(directory.path(), "segments")[0]).unwrap();
    segment.execute_batch("UPDATE buckets SET totals = x'00', stacks = x'00'").unwrap();

    assert_eq!([0..7200, 3600..7200].map(|it| folded(&store, it)), [ALL, "a;main;f 1\n"]);
    let of = |matcher: &str| Selection {
        matchers: vec![matcher.parse().unwrap()],
        ..(at(0)..at(7200)).into()
    };
    let samples = |it| store.profile(&of(it), None, &[], &budget()).unwrap().summary.total.samples;
    assert_eq!(samples("pod=x"), 2);
    let step = Duration::from_secs(10);
    let series = store.timeline(&of("comm=a"), &["pod".into()], step, 9, &budget()).unwrap().series;
    let busy = series[0].rates.iter().enumerate().filter(|(_, rate)| **rate > 0.0);
    assert_eq!(Vec::from_iter(busy.map(|(step, _)| step)), [0, 400]);
    assert!(store.status().damaged.is_empty());

    assert_eq!((samples("pid=1"), store.status().damaged.len()), (0, 1));
}

#[test]
fn the_hottest_functions_of_a_whole_segment_need_no_bucket() {
    let directory = tempdir().unwrap();
    fill(directory.path());
    let (store, _writer) = open(directory.path());
    roll_up(&store);
    let segment = rusqlite::Connection::open(&files(directory.path(), "segments")[0]).unwrap();
    segment.execute_batch("UPDATE buckets SET totals = x'00', stacks = x'00'").unwrap();
    let (_, ranking) = store.ranking(&(at(0)..at(7200)).into(), &[], 9, &budget()).unwrap();
    let rows = (ranking.functions.iter())
        .map(|it| (&*it.function.name, it.own.selected.samples, it.total.selected.samples));
    assert_eq!(Vec::from_iter(rows), [("f", 2, 2), ("main", 1, 4), ("g", 1, 1)]);
    assert!(store.status().damaged.is_empty());
}

#[test]
fn every_type_has_the_answers_of_its_buckets() {
    let directory = tempdir().unwrap();
    let settings = StoreSettings { types: "all".parse().unwrap(), ..settings(directory.path()) };
    let (store, mut writer) =
        Store::open(StoreSettings { memory: 1 << 30, ..settings.clone() }).unwrap();
    let kinds = [
        (ProfileType::Cpu, ""),
        (ProfileType::OffCpu, "thread_state=sleeping waiting_for=lock"),
        (ProfileType::Memory, "page_kind=file"),
        (ProfileType::Resident, ""),
    ];
    for (second, (profile_type, own)) in (0..7200).step_by(150).zip(kinds.iter().cycle()) {
        let plain = sample(second, &format!("comm=a pid=7 pod=x {own}"), "main;f");
        // Their sum needs more than 32 bits.
        store.add(&[Sample { profile_type: *profile_type, count: 1 << 31, value: 2, ..plain }]);
    }
    store.add(&[ballast(0)]);
    writer.flush(at(0)..at(7200), 0);
    drop((store, writer));
    let (store, _writer) = Store::open(settings).unwrap();
    let answers = || {
        ProfileType::ALL.map(|profile_type| {
            let selection = Selection { profile_type, ..(at(0)..at(7200)).into() };
            let (by, step) = (["pod".into(), "thread_state".into()], Duration::from_secs(600));
            let profiles = [0, 2].map(|it| {
                let profile = store.profile(&selection, None, &by[..it], &budget()).unwrap();
                let entries = profile
                    .entries()
                    .map(|it| format!("{:?}", (profile.labels_of(&it), it.weights)));
                (std::collections::BTreeSet::from_iter(entries), profile.summary.clone())
            });
            (profiles, store.timeline(&selection, &by, step, 9, &budget()).unwrap())
        })
    };
    let of_buckets = answers();
    assert_eq!((roll_up(&store), answers()), (1, of_buckets));
}

#[test]
fn a_damaged_rollup_changes_no_answer_and_is_made_again() {
    let directory = tempdir().unwrap();
    fill(directory.path());
    let (store, _writer) = open(directory.path());
    roll_up(&store);
    let path = rollups(directory.path()).remove(0);
    let whole = fs::read(&path).unwrap();
    let flipped = (0..whole.len()).step_by(whole.len() / 12).map(|at| {
        Vec::from_iter(whole.iter().enumerate().map(|(it, byte)| byte ^ u8::from(it == at)))
    });
    let mut made_again = 0;
    for bytes in flipped.chain([Vec::new(), whole[..whole.len() / 2].to_vec()]) {
        fs::write(&path, bytes).unwrap();
        assert_eq!(folded(&store, 0..7200), ALL);
        made_again += roll_up(&store);
    }
    assert!(made_again > 2 && store.status().damaged.is_empty());
}

#[test]
fn a_rollup_counts_toward_the_size_is_made_only_where_it_fits_and_goes_with_its_segment() {
    let directory = tempdir().unwrap();
    fill(directory.path());
    let bytes = open(directory.path()).0.status().bytes;
    let tight = StoreSettings { max_size: bytes + (1 << 20), ..settings(directory.path()) };
    assert_eq!(roll_up(&Store::open(tight).unwrap().0), 0);

    let (store, mut writer) = open(directory.path());
    assert_eq!(roll_up(&store), 1);
    let rollup = rollups(directory.path()).remove(0);
    assert_eq!(store.status().bytes, bytes + rollup.metadata().unwrap().len());
    let contents = fs::read(&rollup).unwrap();
    for day in 1..9 {
        writer.flush(at(day * 86_400 - 79_200)..at(day * 86_400 + 7200), 0);
    }
    assert!(profile(&store, 0..7200).summary.is_empty() && !rollup.exists());

    drop((store, writer));
    fs::write(&rollup, contents).unwrap();
    open(directory.path());
    assert!(!rollup.exists());
}

#[test]
fn an_agent_makes_them_by_itself() {
    let lab = Lab::new();
    fill(&lab.path("data"));
    let flags = format!("--pid {} --retention 10000d", std::process::id());
    let agent = Agent::start(&lab, "data", &flags);
    eventually("a rollup", || !rollups(&lab.path("data")).is_empty());
    let range = "--since 2026-01-01T00:00Z --until 2026-01-01T02:00Z";
    assert_eq!(agent.cairn(&format!("query --format folded {range}")).expect(0).stdout, ALL);
    agent.stop();
}
