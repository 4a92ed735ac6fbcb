//! Made-up processes, and what the kernel would report of them.

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use cairn_ebpf::{
    interpreted::Language,
    process::{Identity, LoadedProgram, Process},
    record::{Deferral, End, Measure, SampleRecord},
};
use cairn_resolve::{
    Batch, ByteAccount, Change, ProcessEvent, RawSample, SharedPages, Snapshot, StackCopy, Time,
};
use cairn_unwind_tables::{
    Pc,
    engines::{Note, NoteKind},
    register,
};

use crate::code::{self, Call, Library};

const STACK: u64 = 0x7000_0000;

#[derive(Clone)]
pub struct Task {
    identity: Identity,
    /// Each slot's library, and since when it has been there.
    pub slots: BTreeMap<u64, (Library, Time)>,
    /// What the kernel has been taught.
    pub entry: Option<Process>,
}

#[derive(Default)]
pub struct Host {
    pub now: Time,
    pub tasks: BTreeMap<u32, Task>,
    pub batch: Batch,
    /// Since when side-band records are being lost.
    pub losing: Option<Time>,
    /// The check of the method that all generated code is.
    pub method: u32,
}

impl Host {
    /// A process that has no parent, and of which nothing is reported.
    pub fn start_unseen(&mut self, pid: u32, libraries: &[Library]) {
        let slots = (0..).zip(libraries.iter().map(|library| (*library, Time(0)))).collect();
        let identity = Identity { start_time: self.tick().0, exec_count: 0 };
        self.tasks.insert(pid, Task { identity, slots, entry: None });
    }

    pub fn start(&mut self, pid: u32, libraries: &[Library]) {
        self.start_unseen(pid, &[]);
        self.exec(pid, libraries);
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let mut task = self.tasks[&parent].clone();
        let inherited = task.entry.filter(|entry| entry.identity == task.identity);
        task.identity.start_time = self.report(child, Change::Fork { parent }).0;
        task.entry = inherited.map(|entry| Process { identity: task.identity, ..entry });
        self.tasks.insert(child, task);
    }

    pub fn exec(&mut self, pid: u32, libraries: &[Library]) {
        self.report(pid, Change::Exec);
        let task = self.tasks.get_mut(&pid).unwrap();
        task.identity.exec_count += 1;
        task.slots.clear();
        (0..).zip(libraries).for_each(|(slot, library)| self.load(pid, slot, *library));
    }

    pub fn load(&mut self, pid: u32, slot: u64, library: Library) {
        let time = self.report(pid, Change::Map(code::region(slot, library)));
        self.tasks.get_mut(&pid).unwrap().slots.insert(slot, (library, time));
    }

    pub fn exit(&mut self, pid: u32) {
        self.report(pid, Change::Exit);
        self.tasks.remove(&pid);
    }

    /// Samples `calls`, which are outermost first. Returns the time, and the true names.
    pub fn sample(&mut self, pid: u32, calls: &[Call]) -> (Time, Vec<String>) {
        let (time, task) = (self.tick(), &self.tasks[&pid]);
        let library = |call: &Call| task.slots[&call.0].0;
        let set = task
            .entry
            .filter(|it| it.identity == task.identity)
            .map(|it| it.set)
            .filter(|it| it.salt != 0);
        let mut frames = Vec::from_iter(calls.iter().rev().map(|call| code::address(*call)));
        let mut copy = None;
        if let Some(set) = set {
            // By the rules of what was there before, it takes a wrong step to a likely address.
            if let Some(stale) =
                calls.iter().rev().position(|call| task.slots[&call.0].1 > Time(set.as_of))
            {
                frames.splice(stale + 1.., [code::address((0, 15)), code::address((0, 0))]);
            }
        } else {
            let mut deferral = Deferral { pc: Pc::interrupted_at(frames[0]), ..Deferral::zeroed() };
            deferral.registers[usize::from(register::RSP)] = STACK;
            deferral.registers[usize::from(register::RIP)] = frames[0];
            let words = calls.windows(2).rev().flat_map(|pair| {
                let locals = vec![
                    code::address((0, 15));
                    code::frame_bytes(library(&pair[1])) as usize / 8 - 1
                ];
                locals.into_iter().chain([code::address(pair[0])])
            });
            let bytes = Vec::from_iter(words.flat_map(u64::to_ne_bytes));
            let new = copy.insert(StackCopy::new(deferral, &ByteAccount::new(1 << 20)).unwrap());
            new.add((STACK, &bytes), false, &mut SharedPages::default()).unwrap();
            frames.truncate(1);
        }
        let record = SampleRecord {
            time: time.0,
            measure: Measure { periods: 1, ..Measure::zeroed() },
            identity: task.identity,
            set_as_of: set.map_or(0, |set| set.as_of),
            pid,
            global_pid: pid,
            program: LoadedProgram {
                key: task.slots.get(&0).map_or(0, |slot| slot.0),
                code: code::address((0, 0)),
                libraries: 0,
            },
            end: if copy.is_some() { End::DEFERRED } else { End::ROOT },
            user_frames: frames.len() as u32,
            executable_pages: task.slots.len() as u64,
            ..SampleRecord::zeroed()
        };
        let names =
            calls.iter().map(|call| code::name(library(call), code::address(*call))).collect();
        let has_engine =
            set.is_some() && task.entry.is_some_and(|it| it.engine.language == Language::JAVA);
        let generated = (0..)
            .zip(calls.iter().rev())
            .filter(|(_, call)| has_engine && library(call) == code::GENERATED);
        let note =
            |(depth, _)| Note { kind: NoteKind::COMPILED, check: self.method, depth, ..Note::NONE };
        let notes = generated.map(note).collect();
        self.batch.samples.push(RawSample {
            notes,
            record,
            user_frames: frames.into_iter().map(Pc::interrupted_at).collect(),
            kernel_frames: Vec::new(),
            interpreted: None,
            stack_pointers: Vec::new(),
            copy,
            cgroup: None,
            cgroup_number: 0,
            charge: None,
        });
        (time, names)
    }

    pub fn stop_losing(&mut self) {
        if let Some(time) = self.losing.take() {
            let change = Change::Loss { until: self.tick() };
            self.batch.events.push(ProcessEvent { time, pid: 0, change });
        }
    }

    pub fn drain(&mut self) -> Batch {
        if self.losing.is_some() {
            self.stop_losing();
            self.losing = Some(self.now);
        }
        Batch { until: self.tick(), ..std::mem::take(&mut self.batch) }
    }

    pub fn snapshot(&mut self, pid: u32) -> Option<Snapshot> {
        let slots = self.tasks.get(&pid)?.slots.iter();
        let regions = slots.map(|(slot, (library, _))| code::region(*slot, *library)).collect();
        Some(Snapshot {
            time: self.tick()..self.tick(),
            regions,
            shared: Vec::new(),
            executable: None,
        })
    }

    /// No two things happen at the same time.
    pub fn tick(&mut self) -> Time {
        self.now.0 += 1_000_000;
        self.now
    }

    fn report(&mut self, pid: u32, change: Change) -> Time {
        let time = self.tick();
        self.batch.events.extend(self.losing.is_none().then_some(ProcessEvent {
            time,
            pid,
            change,
        }));
        time
    }
}
