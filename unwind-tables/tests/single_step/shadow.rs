//! The true chain of calls, kept from what a thread has executed.

use cairn_unwind_tables::Pc;

/// The callers of the running frame, outermost first, each with the highest rsp that its callee
/// can have.
#[derive(Default)]
pub struct Shadow(Vec<(u64, Pc)>);

impl Shadow {
    /// A call has just pushed `return_address` at `rsp`.
    pub fn call(&mut self, rsp: u64, return_address: u64) {
        self.0.push((rsp, Pc::returning_to(return_address)));
    }

    /// A return has just come to `rip`.
    pub fn check_return(&self, rip: u64) {
        let (_, caller) = self.0.last().expect("a return without a call");
        assert!([Pc::returning_to(rip), Pc::interrupted_at(rip)].contains(caller));
    }

    /// A signal has stopped the code at `rip`, and its handler will return to `trampoline`.
    pub fn signal(&mut self, rsp: u64, rip: u64, trampoline: u64) {
        self.0.push((rsp + 8, Pc::interrupted_at(rip)));
        self.0.push((rsp, Pc::interrupted_at(trampoline)));
    }

    /// Ends the calls that a return, `sigreturn` or a reset of the stack has left behind.
    pub fn rise_to(&mut self, rsp: u64) {
        while self.0.pop_if(|(highest, _)| *highest < rsp).is_some() {}
    }

    /// Innermost first.
    pub fn chain(&self, rip: u64) -> Vec<Pc> {
        let callers = self.0.iter().rev().map(|(_, pc)| *pc);
        [Pc::interrupted_at(rip)].into_iter().chain(callers).collect()
    }
}
