//! A child that runs one instruction at a time.
#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io, mem,
    os::unix::{fs::FileExt, process::CommandExt},
    process::{Child, Command},
};

use cairn_unwind_tables::register;

/// Why a step ended.
pub enum Event {
    Stepped,
    /// No instruction ran, and this signal is about to be delivered.
    Signal(i32),
    Exited(i32),
}

pub struct Tracee {
    child: Child,
    memory: File,
    has_exited: bool,
}

impl Tracee {
    /// Stops it before its first instruction.
    pub fn start(command: &mut Command) -> Self {
        // SAFETY: the request takes no pointers.
        let trace_me = || check(unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0usize, 0usize) });
        // SAFETY: the closure makes one system call, and does not allocate.
        let child = unsafe { command.pre_exec(trace_me) }.spawn().expect("cannot trace a child");
        assert!(matches!(wait(&child), Event::Stepped));
        let memory = File::open(format!("/proc/{}/mem", child.id())).unwrap();
        Self { child, memory, has_exited: false }
    }

    /// Runs one instruction, or enters the handler of `signal` if that is not zero.
    pub fn step(&mut self, signal: i32) -> Event {
        let (pid, signal) = (self.child.id(), signal as usize);
        // SAFETY: the request takes no pointers.
        check(unsafe { libc::ptrace(libc::PTRACE_SINGLESTEP, pid, 0usize, signal) }).unwrap();
        let event = wait(&self.child);
        self.has_exited = matches!(event, Event::Exited(_));
        event
    }

    /// By DWARF number.
    pub fn registers(&self) -> [u64; register::COUNT] {
        // SAFETY: the structure has only integers, and is what the request fills.
        let r = unsafe {
            let mut r: libc::user_regs_struct = mem::zeroed();
            check(libc::ptrace(libc::PTRACE_GETREGS, self.child.id(), 0usize, &raw mut r)).unwrap();
            r
        };
        [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15, r.rip,
        ]
    }

    /// Up to `size` bytes, as far as they are mapped.
    pub fn read(&self, address: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        let read = self.memory.read_at(&mut bytes, address).unwrap();
        bytes.truncate(read);
        bytes
    }

    pub fn maps(&self) -> String {
        fs::read_to_string(format!("/proc/{}/maps", self.child.id())).unwrap()
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        if !self.has_exited {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

fn wait(child: &Child) -> Event {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    check(unsafe { libc::waitpid(child.id() as i32, &raw mut status, 0) }.into()).unwrap();
    assert!(!libc::WIFSIGNALED(status), "signal {} ended it", libc::WTERMSIG(status));
    match libc::WSTOPSIG(status) {
        _ if libc::WIFEXITED(status) => Event::Exited(libc::WEXITSTATUS(status)),
        libc::SIGTRAP => Event::Stepped,
        signal => Event::Signal(signal),
    }
}

fn check(result: i64) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
