//! The kernel's maps of processes, their programs and their interpreters' layouts.

use aya::maps::{Array, HashMap, MapData};
use cairn_ebpf::{
    interpreted::{Layout, Program, program_place},
    process::{Identity, Process},
};

use super::Programs;

/// A [`Process`], in a type that aya takes.
type ProcessWords = [u64; size_of::<Process>() / 8];

/// A [`Program`], likewise.
type ProgramWords = [u64; size_of::<Program>() / 8];

/// Processes go by their pids in the initial namespace.
pub(crate) struct ProcessMaps {
    processes: HashMap<MapData, u32, ProcessWords>,
    layouts: Array<MapData, Layout>,
    programs: Array<MapData, ProgramWords>,
    familiar: Array<MapData, u64>,
}

impl ProcessMaps {
    pub fn new(programs: &mut Programs) -> anyhow::Result<Self> {
        Ok(Self {
            processes: programs.take_map("PROCESSES")?.try_into()?,
            layouts: programs.take_map("LAYOUTS")?.try_into()?,
            programs: programs.take_map("PROGRAMS")?.try_into()?,
            familiar: programs.take_map("FAMILIAR")?.try_into()?,
        })
    }

    /// Says whether there was room.
    pub fn set(&mut self, pid: u32, entry: Process) -> bool {
        self.processes.insert(pid, bytemuck::cast::<_, ProcessWords>(entry), 0).is_ok()
    }

    pub fn identity(&self, pid: u32) -> Option<Identity> {
        self.processes.get(&pid, 0).ok().map(|words| bytemuck::cast::<_, Process>(words).identity)
    }

    pub fn remove(&mut self, pid: u32) {
        let _ = self.processes.remove(&pid);
    }

    pub fn set_program(&mut self, program: Program) {
        let words: ProgramWords = bytemuck::cast(program);
        let _ = self.programs.set(program_place(&program.loaded), words, 0);
    }

    pub fn set_familiar(&mut self, place: u32, program: u64) {
        let _ = self.familiar.set(place, program, 0);
    }

    pub fn set_layout(&mut self, index: u32, layout: Layout) {
        // Only an index outside the array is refused.
        let _ = self.layouts.set(index, layout, 0);
    }
}
