//! Reads `/proc/PID/maps`.
//!
//! The procfs crate's parser refuses the whole file for one path that is not UTF-8, and panics on
//! some that begin with `/SYSV`. A profiled process chooses its paths.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    ops::Range,
    path::PathBuf,
};

use super::{Backing, Region, history::MAX_MAPPINGS};
use crate::clock::Time;

/// The executable regions of a process, read while it ran on.
#[derive(Debug)]
pub struct Snapshot {
    /// When the reading began and ended.
    pub time: Range<Time>,
    /// By address.
    pub regions: Vec<Region>,
}

impl Snapshot {
    /// Reads the mappings of `pid`. This can wait for as long as the process holds its own lock.
    pub fn read(pid: u32) -> io::Result<Self> {
        let start = Time::now();
        for directory in task_directories(pid) {
            let mut regions = Vec::new();
            for line in BufReader::new(File::open(directory.join("maps"))?).split(b'\n') {
                regions.extend(executable_region(&line?));
                if regions.len() == MAX_MAPPINGS {
                    break;
                }
            }
            if !regions.is_empty() {
                return Ok(Self { time: start..Time::now(), regions });
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }
}

/// The directories in `/proc` to look for a process's memory and root in: its own, and then those
/// of a few of its threads, because its own is bare once the main thread has ended.
pub(super) fn task_directories(pid: u32) -> impl Iterator<Item = PathBuf> {
    let own = PathBuf::from(format!("/proc/{pid}"));
    let threads = std::iter::once(own.join("task"))
        .flat_map(|tasks| fs::read_dir(tasks).into_iter().flatten().flatten().skip(1).take(3))
        // Only `/proc/TID` has `map_files`; `/proc/PID/task/TID` does not.
        .map(|thread| PathBuf::from("/proc").join(thread.file_name()));
    std::iter::once(own).chain(threads)
}

/// A line is `start-end permissions offset major:minor inode   name`.
pub(super) fn executable_region(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    if !text()?.contains('x') {
        return None;
    }
    let offset = hex(text()?)?;
    let (major, minor) = text()?.split_once(':')?;
    let device = rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32);
    let inode = text()?.parse().ok()?;
    let name = fields.next().unwrap_or_default().trim_ascii_start();
    let backing = Backing::new(device, inode, name);
    (name != b"[vsyscall]").then_some(Region { addresses: hex(start)?..hex(end)?, offset, backing })
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_path_keeps_its_spaces_and_its_bytes() {
        let line = b"7f00-8f00 r-xp 00002000 fe:01 77      /SYSV a\xff.so (deleted)";
        let region = executable_region(line).unwrap();
        assert_eq!((region.addresses, region.offset), (0x7f00..0x8f00, 0x2000));
        assert_eq!(region.backing.path().as_os_str().as_bytes(), b"/SYSV a\xff.so");
        assert_eq!(executable_region(b"7f00-8f00 rw-p 00000000 00:00 0 "), None);
    }

    #[test]
    fn this_function_lies_in_this_executable() {
        let snapshot = Snapshot::read(std::process::id()).unwrap();
        let address = this_function_lies_in_this_executable as *const () as u64;
        let region = snapshot.regions.iter().find(|r| r.addresses.contains(&address)).unwrap();
        assert_eq!(region.backing.path(), std::env::current_exe().unwrap());
        assert!(snapshot.regions.iter().any(|region| region.backing == Backing::Vdso));
    }
}
