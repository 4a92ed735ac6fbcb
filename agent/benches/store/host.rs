//! A busy host, made up: 64 cores at 19 Hz, 500 pods of 50 programs, 200,000 distinct stacks, and a
//! million pids a day.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cairn_profile::{Frame, FrameKind, Labels, Module, Reason, Sample, Stack};

pub const SAMPLES_PER_SECOND: u32 = 64 * 19;
const PERIOD: u64 = 1_000_000_000 / 19;
const PODS: usize = 500;
const PROGRAMS: usize = 50;
const STACKS_PER_PROGRAM: usize = 4000;
const FUNCTIONS_PER_PROGRAM: usize = 1000;
const THREADS_PER_POD: usize = 8;
/// One sample in ten is of a short process, which takes this many: over a million of those a day.
const SAMPLES_PER_SHORT_PROCESS: u64 = 10;

/// SplitMix64, so that each run has the same day.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    fn below(&mut self, count: usize) -> usize {
        (self.next() % count as u64) as usize
    }

    /// An index whose chance falls with the square root of its rank. That is flatter than real
    /// profiles, and so harder on the store.
    fn skewed(&mut self, count: usize) -> usize {
        let uniform = (self.next() >> 11) as f64 / (1u64 << 53) as f64;
        (uniform * uniform * count as f64) as usize
    }

    fn word(&mut self) -> String {
        (0..4 + self.below(7)).map(|_| char::from(b'a' + self.below(26) as u8)).collect()
    }

    fn hex(&mut self, digits: usize) -> String {
        (0..digits).map(|_| format!("{:x}", self.below(16))).collect()
    }
}

struct Pod {
    program: usize,
    threads: Vec<Arc<Labels>>,
}

/// The source of the samples.
pub struct Host {
    random: Random,
    stacks: Vec<Vec<Arc<Stack>>>,
    pods: Vec<Pod>,
    /// The short process that is running, and its pod.
    short: (Arc<Labels>, usize),
    short_samples: u64,
}

impl Host {
    /// The same host for any `seed`, with other samples.
    pub fn new(seed: u64) -> Self {
        let mut random = Random(1);
        let [libc, kernel] =
            [FrameKind::Native, FrameKind::Kernel].map(|kind| frames(&mut random, kind));
        let stacks = (0..PROGRAMS).map(|_| stacks(&mut random, [&libc, &kernel])).collect();
        let programs: Vec<_> =
            (0..PROGRAMS).map(|_| [random.word(), random.hex(40), random.word()]).collect();
        let pods =
            (0..PODS).map(|index| pod(&mut random, index, &programs[index % PROGRAMS])).collect();
        Self { random: Random(seed), stacks, pods, short: Default::default(), short_samples: 0 }
    }

    /// The samples of the second that starts at `start`.
    pub fn second(&mut self, start: SystemTime) -> Vec<Sample> {
        let times = (0..SAMPLES_PER_SECOND)
            .map(|index| start + Duration::from_secs(1) * index / SAMPLES_PER_SECOND);
        times.map(|time| self.sample(time)).collect()
    }

    /// The processes so far.
    fn pids(&self) -> u64 {
        PODS as u64 + self.short_samples / SAMPLES_PER_SHORT_PROCESS
    }

    fn sample(&mut self, time: SystemTime) -> Sample {
        let (labels, pod) = if self.random.below(10) == 0 {
            self.short_process()
        } else {
            let pod = self.random.skewed(PODS);
            (self.pods[pod].threads[self.random.below(THREADS_PER_POD)].clone(), pod)
        };
        let stack =
            self.stacks[self.pods[pod].program][self.random.skewed(STACKS_PER_PROGRAM)].clone();
        Sample::of_cpu(PERIOD, time, labels, stack)
    }

    fn short_process(&mut self) -> (Arc<Labels>, usize) {
        if self.short_samples.is_multiple_of(SAMPLES_PER_SHORT_PROCESS) {
            let (pod, pid) =
                (self.random.skewed(PODS), (1000 + self.pids() * 3 % 4_000_000).to_string());
            let labels = [("pid", &*pid)].into_iter().chain(self.pods[pod].threads[0].iter());
            self.short = (Arc::new(labels.collect()), pod);
        }
        self.short_samples += 1;
        self.short.clone()
    }
}

fn pod(random: &mut Random, index: usize, [name, build_id, namespace]: &[String; 3]) -> Pod {
    let (pod, container) = (format!("{name}-{}", random.hex(14)), random.hex(64));
    let labels = [
        ("comm", name.clone()),
        ("pid", (index + 100).to_string()),
        ("exe", format!("/usr/local/bin/{name}")),
        ("build_id", build_id.clone()),
        ("user", "nobody".into()),
        (
            "cgroup",
            format!("/kubepods.slice/pod{}.slice/cri-containerd-{container}.scope", random.hex(32)),
        ),
        ("container_id", container),
        ("host", "node-1".into()),
        ("namespace", namespace.clone()),
        ("workload", name.clone()),
        ("pod", pod),
    ];
    let thread = |number| {
        Arc::new(labels.iter().cloned().chain([("thread", format!("worker-{number}"))]).collect())
    };
    Pod { program: index % PROGRAMS, threads: (0..THREADS_PER_POD).map(thread).collect() }
}

/// The frames of one file: two lines in each function.
fn frames(random: &mut Random, kind: FrameKind) -> Vec<Arc<Frame>> {
    let module = Some(Arc::new(Module::new(random.word(), random.hex(40))));
    let units: Vec<_> = (0..100).map(|_| [random.word(), random.word(), random.word()]).collect();
    let function = |_| {
        let unit = &units[random.below(units.len())];
        let name = format!("{}::{}_{}", unit.join("::"), random.word(), random.word());
        let file = Some(format!("/src/{}.cc", unit.join("/")).into());
        let frame = Frame { module: module.clone(), file, ..Frame::new(name, kind) };
        [0; 2].map(|_| Arc::new(Frame { line: 1 + random.below(2000) as u32, ..frame.clone() }))
    };
    (0..FUNCTIONS_PER_PROGRAM).flat_map(function).collect()
}

/// One program's stacks. Each leaves an earlier one in its last eight frames and goes on for up to
/// twelve, which may end in libc or the kernel. One in a hundred is incomplete.
fn stacks(random: &mut Random, shared: [&[Arc<Frame>]; 2]) -> Vec<Arc<Stack>> {
    let own = frames(random, FrameKind::Native);
    let mut stacks = vec![Arc::new(Stack::new(own[..16].into(), None))];
    let mut seen = HashSet::from([stacks[0].clone()]);
    while stacks.len() < STACKS_PER_PROGRAM {
        let earlier = stacks[random.below(stacks.len())].frames();
        let mut path = earlier[..earlier.len().saturating_sub(random.below(8)).max(4)].to_vec();
        let file = [&own, &own, shared[0], shared[1]][random.below(4)];
        path.extend((0..1 + random.below(12)).map(|_| file[random.below(file.len())].clone()));
        let stack = Arc::new(Stack::new(path, (random.below(100) == 0).then_some(Reason::NoCfi)));
        if seen.insert(stack.clone()) {
            stacks.push(stack);
        }
    }
    stacks
}
