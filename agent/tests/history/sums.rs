//! Every answer equals a plain sum over the samples that were put in.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use cairn_profile::{
    Frame, FrameKind, Labels, Module, Normalization, Profile, ProfileType, Ranking, Reason, Sample,
    Stack, Weight, Weights,
};
use cairn_store::{Selection, Store, StoreSettings};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use crate::{
    made::{at, budget, open, run, settings},
    rollups::{ballast, roll_up},
};

type Sums = BTreeMap<(Labels, Option<String>, Vec<Frame>), Weights>;

/// What an agent does in four seconds.
#[derive(Clone, Debug)]
struct Turn {
    /// Each with how many seconds late it arrives.
    samples: Vec<(u64, Sample)>,
    lost: u64,
    restart: bool,
}

/// A selection, and the same as a plain test of a sample.
#[derive(Clone, Debug)]
struct Asked {
    seconds: (u64, u64),
    matchers: Vec<usize>,
    function: bool,
}

type Test = fn(&Labels) -> bool;
const MATCHERS: [(&str, Test); 5] = [
    ("comm=a", |labels| labels.get("comm") == "a"),
    ("pod!=", |labels| !labels.get("pod").is_empty()),
    ("pid=~1.*", |labels| labels.get("pid").starts_with('1')),
    ("pod!~x|y", |labels| !["x", "y"].contains(&labels.get("pod"))),
    ("pid!=007", |labels| labels.get("pid") != "007"),
];

impl Asked {
    fn selection(&self) -> Selection {
        Selection {
            matchers: self
                .matchers
                .iter()
                .map(|&index| MATCHERS[index].0.parse().unwrap())
                .collect(),
            function: self.function.then(|| "ea".parse().unwrap()),
            ..(at(self.seconds.0)..at(self.seconds.0 + self.seconds.1)).into()
        }
    }

    fn seconds(&self) -> std::ops::Range<u64> {
        self.seconds.0 / 10 * 10..(self.seconds.0 + self.seconds.1).next_multiple_of(10)
    }

    fn holds(&self, sample: &Sample) -> bool {
        (at(self.seconds().start)..at(self.seconds().end)).contains(&sample.time)
            && self.matchers.iter().all(|&index| MATCHERS[index].1(&sample.labels))
            && (!self.function
                || sample.stack.frames().iter().any(|frame| frame.name.contains("ea")))
    }
}

fn frame() -> impl Strategy<Value = Arc<Frame>> {
    let names = select(&["main", "read", "leaf", "", "</script>;\n\0名"][..]);
    let plain = names.clone().prop_map(|name| Frame::new(name, FrameKind::Native));
    let namesakes =
        (select(&["", "a.c", "x/../a.c", "b.c"][..]), any::<bool>()).prop_map(|(file, is_go)| {
            Frame {
                module: Some(Module::new("app", "1").into()),
                file: (!file.is_empty()).then(|| file.into()),
                ..Frame::new("init", if is_go { FrameKind::Go } else { FrameKind::Native })
            }
        });
    let kinds = select(&[FrameKind::Native, FrameKind::Kernel, FrameKind::Jit][..]);
    let detailed = (names, kinds, any::<[bool; 4]>(), select(&[0, 7, u32::MAX][..])).prop_map(
        |(name, kind, has, line)| Frame {
            inlined: has[0],
            module: has[1].then(|| Module::new("main", name).into()),
            file: has[2].then(|| name.into()),
            line,
            function_file: has[3].then(|| "main".into()),
            ..Frame::new(name, kind)
        },
    );
    prop_oneof![4 => plain, 1 => detailed, 2 => namesakes].prop_map(Arc::new)
}

fn sample() -> impl Strategy<Value = Sample> {
    let labels = (
        select(&["a", "b", ""][..]),
        select(&["0", "1", "12", "007", "x", ""][..]),
        select(&["x", "z", ""][..]),
    );
    let reason = prop::option::weighted(0.2, select(Reason::ALL));
    (labels, vec(frame(), 0..5), reason, select(&[1_003_009, 52_631_578][..])).prop_map(
        |((comm, pid, pod), frames, reason, period)| Sample {
            time: at(0),
            profile_type: ProfileType::Cpu,
            count: 1,
            extent: std::time::Duration::ZERO,
            tid: 0,
            value: period,
            labels: Arc::new([("comm", comm), ("pid", pid), ("pod", pod)].into_iter().collect()),
            stack: Arc::new(Stack::new(frames, reason)),
        },
    )
}

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    vec(sample(), 1..30).prop_flat_map(|samples| {
        let late = prop_oneof![8 => 0..4_u64, 1 => 0..40_u64];
        let turn = (vec((late, select(samples)), 0..40), 0..2_u64, prop::bool::weighted(0.1));
        vec(turn.prop_map(|(samples, lost, restart)| Turn { samples, lost, restart }), 1..25)
    })
}

fn asked() -> impl Strategy<Value = Asked> {
    ((0..110_u64, 1..120_u64), vec(0..MATCHERS.len(), 0..3), prop::bool::weighted(0.3))
        .prop_map(|(seconds, matchers, function)| Asked { seconds, matchers, function })
}

/// Over three hours, and often from or to a whole one.
fn asked_of_hours() -> impl Strategy<Value = Asked> {
    let time = || prop_oneof![(0..4_u64).prop_map(|hour| hour * 3600), 0..11_000_u64];
    (time(), time(), asked())
        .prop_map(|(a, b, asked)| Asked { seconds: (a.min(b), a.abs_diff(b).max(1)), ..asked })
}

fn sums_of(profile: &Profile) -> Sums {
    let entries = profile.entries().map(|entry| {
        let label_set = &profile.label_sets()[entry.label_set as usize];
        let frames = entry
            .frames
            .to_vec()
            .into_iter()
            .map(|frame| Frame::clone(&profile.frames()[frame as usize]));
        (
            (
                Labels::clone(&label_set.labels),
                label_set.incomplete.as_deref().map(String::from),
                frames.collect(),
            ),
            entry.weights,
        )
    });
    entries.collect()
}

fn check(store: &Store, all: &[Sample], asked: &Asked, base: &Asked, by: &str) {
    let weight = |sample: &Sample| Weight::of(1, sample.value);
    let (mut sums, mut values, mut steps) =
        (Sums::new(), BTreeMap::<_, Weight>::new(), BTreeMap::<_, u64>::new());
    for sample in all.iter().filter(|sample| asked.holds(sample) || base.holds(sample)) {
        let labels = sample.labels.iter().filter(|(name, _)| ["comm", by].contains(name)).collect();
        let frames = sample.stack.frames().iter().map(|frame| Frame::clone(frame)).collect();
        let sum = sums
            .entry((labels, sample.stack.incomplete().map(|it| it.to_string()), frames))
            .or_default();
        if base.holds(sample) {
            sum.base += weight(sample);
        }
        if asked.holds(sample) {
            sum.selected += weight(sample);
            let value = sample.labels.get(by).to_owned();
            *values.entry(value.clone()).or_default() += weight(sample);
            let step =
                sample.time.duration_since(at(asked.seconds().start)).unwrap().as_secs() / 20;
            *steps.entry((value, step as usize)).or_default() += sample.value;
        }
    }
    let (selection, names) = (asked.selection(), [by.into()]);
    let profile = store
        .profile(&selection, Some((&base.selection(), Normalization::Share)), &names, &budget())
        .unwrap();
    assert_eq!((sums_of(&profile), profile.entries().len()), (sums.clone(), sums.len()));
    let selected = || all.iter().filter(|sample| asked.holds(sample));
    let summary = &profile.summary;
    assert_eq!(summary.total.value, selected().map(|it| it.value).sum::<u64>());
    assert_eq!(
        summary.incomplete.values().sum::<u64>(),
        selected().filter_map(|it| it.stack.incomplete()).count() as u64
    );
    assert_eq!(summary.range, Some(at(asked.seconds().start)..at(asked.seconds().end)));

    for (group_by, limit) in [(&names[..0], usize::MAX), (&names[..], 2)] {
        let profile = store.profile(&selection, None, group_by, &budget()).unwrap();
        let ranked = store.ranking(&selection, group_by, limit, &budget()).unwrap();
        assert_eq!(ranked, (summary.clone(), Ranking::of(&profile, limit)));
    }

    let list = store.labels(&selection, Some(by), usize::MAX, &budget()).unwrap();
    assert_eq!((BTreeMap::from_iter(list.values), &list.summary), (values.clone(), summary));
    let found = store.labels(&selection, None, usize::MAX, &budget()).unwrap().names;
    assert_eq!(
        found,
        selected().flat_map(|it| it.labels.iter()).map(|(name, _)| name.to_owned()).collect()
    );

    let timeline =
        store.timeline(&selection, &names, Duration::from_secs(11), usize::MAX, &budget()).unwrap();
    assert_eq!(timeline.series.len(), values.len());
    for series in &timeline.series {
        for (step, covered) in timeline.covered.iter().enumerate() {
            let expected =
                steps.get(&(series.labels.get(by).to_owned(), step)).copied().unwrap_or(0);
            assert_eq!((series.rates[step] * covered.as_nanos() as f64).round() as u64, expected);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// With little memory the dictionaries forget and repeat, which must change no answer.
    #[test]
    fn queries_equal_a_plain_sum(
        turns in turns(),
        questions in vec((asked(), asked(), select(&["pid", "pod", "comm"][..])), 4),
        memory in select(&[6 << 10, 1 << 20][..]),
    ) {
        let directory = tempfile::tempdir().unwrap();
        let settings = StoreSettings { memory, ..settings(directory.path()) };
        let (mut store, mut writer) = Store::open(settings.clone()).unwrap();
        let (mut all, mut lost) = (Vec::new(), 0);
        for (turn, start) in turns.iter().zip((0..).step_by(4)) {
            if turn.restart {
                drop((store, writer));
                (store, writer) = Store::open(settings.clone()).unwrap();
            }
            for (late, sample) in &turn.samples {
                all.push(Sample { time: at(u64::saturating_sub(start + 3, *late)), ..sample.clone() });
                store.add(&all[all.len() - 1..]);
                if memory < 1 << 20 {
                    writer.flush(at(start)..at(start), 0);
                }
            }
            // More losses than samples would make the time a gap.
            let lost_now = if memory < 1 << 20 { 0 } else { turn.lost.min(turn.samples.len() as u64) };
            writer.flush(at(start)..at(start + 4), lost_now);
            lost += lost_now;
        }
        for (asked, base, by) in &questions {
            check(&store, &all, asked, base, by);
        }
        let summary = crate::made::profile(&store, 0..200).summary;
        let end = 4 * turns.len() as u64;
        prop_assert_eq!((summary.total.samples, summary.lost), (all.len() as u64, lost));
        prop_assert_eq!((summary.covered.as_secs(), summary.gaps), (end, vec![at(end)..at(200)]));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn so_do_those_that_rollups_answer(
        timed in vec(sample(), 60).prop_flat_map(|it| vec((0..10_800_u64, select(it)), 1500)),
        questions in vec((asked_of_hours(), asked_of_hours(), select(&["pid", "pod", "comm"][..])), 12),
        restart in 1000..10_000_u64,
    ) {
        let (directory, mut all) = (tempfile::tempdir().unwrap(), Vec::new());
        for seconds in [0..restart, restart..10_800] {
            let inside = timed.iter().filter(|(second, _)| seconds.contains(second));
            let samples = inside.map(|(second, it)| Sample { time: at(*second), ..it.clone() });
            let samples = Vec::from_iter(samples.chain([ballast(seconds.start)]));
            run(directory.path(), seconds, &samples);
            all.extend(samples);
        }
        let (store, _writer) = open(directory.path());
        prop_assert_eq!(roll_up(&store), 2);
        for (asked, base, by) in &questions {
            check(&store, &all, asked, base, by);
        }
    }
}
