//! One step by a full row of CFI.

use gimli::{EvaluationResult, LittleEndian, Operation, Value};

use super::AllRegisters;
use crate::{
    Stop,
    cfi::{Bytes, Column, ENCODING, Expression, Machine, State},
    limits,
    register::{RIP, RSP},
    step::returning_to,
};

/// A row of CFI, and the frame that it describes.
pub(super) struct Frame<'a, M> {
    pub state: &'a State,
    pub section: &'a [u8],
    pub registers: &'a AllRegisters,
    /// What to add to an address in the file to get the address in the process.
    pub bias: u64,
    pub memory: &'a mut M,
    /// Expressions draw on its budget.
    pub machine: &'a mut Machine,
}

impl<M: FnMut(u64) -> Option<u64>> Frame<'_, M> {
    pub fn caller(&mut self) -> Result<AllRegisters, Stop> {
        let cfa = match self.state.cfa_expression {
            Some(expression) => self.evaluate(expression, None)?,
            None => {
                self.register(self.state.cfa_register)?.wrapping_add_signed(self.state.cfa_offset)
            }
        };
        let mut caller = *self.registers;
        // A register that cannot be recovered is a fault only if a later frame needs it.
        for number in 0..RIP {
            caller.set(number, self.recover(number, cfa).ok());
        }
        let rsp = match self.state.column(RSP) {
            Column::Same | Column::Undefined => cfa,
            _ => self.recover(RSP, cfa)?,
        };
        let address = self.recover(RIP, cfa)?;
        let pc = returning_to(address, rsp, 0)?.pc;
        caller.set(RSP, Some(rsp));
        caller.set(RIP, Some(address));
        caller.set_pc(pc);
        if caller.compact() == self.registers.compact() {
            return Err(Stop::BadCfi);
        }
        Ok(caller)
    }

    fn recover(&mut self, number: u8, cfa: u64) -> Result<u64, Stop> {
        match self.state.column(number) {
            Column::Same => self.register(number.into()),
            Column::Undefined => Err(Stop::BadCfi),
            Column::At(offset) => self.read(cfa.wrapping_add_signed(offset.into())),
            Column::Is(offset) => Ok(cfa.wrapping_add_signed(offset.into())),
            Column::InRegister(holder) => self.register(holder),
            Column::AtExpression(place) => {
                let address = self.evaluate(place, Some(cfa))?;
                self.read(address)
            }
            Column::IsExpression(value) => self.evaluate(value, Some(cfa)),
        }
    }

    fn evaluate(&mut self, expression: Expression, cfa: Option<u64>) -> Result<u64, Stop> {
        let bytes = Bytes::new(expression.bytes(self.section), LittleEndian);
        // Without a branch, an expression has no more steps than bytes.
        let may_loop = gimli::Expression(bytes).operations(ENCODING).any(|operation| {
            matches!(operation, Ok(Operation::Bra { .. } | Operation::Skip { .. }))
        });
        let steps = if may_loop { limits::EXPRESSION_STEPS.into() } else { bytes.len() as u64 };
        self.machine.spend(steps + 8).map_err(|_| Stop::BadCfi)?;
        let mut evaluation = gimli::Expression(bytes).evaluation(ENCODING);
        evaluation.set_max_iterations(limits::EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.map_err(|_| Stop::BadCfi)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let value = self.read(address)? & u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(self.bias))
                }
                _ => return Err(Stop::BadCfi),
            };
        }
        let value = evaluation.value_result().ok_or(Stop::BadCfi)?;
        value.to_u64(u64::MAX).map_err(|_| Stop::BadCfi)
    }

    fn register(&self, number: u16) -> Result<u64, Stop> {
        self.registers.get(number).ok_or(Stop::TooComplex)
    }

    fn read(&mut self, address: u64) -> Result<u64, Stop> {
        (self.memory)(address).ok_or(Stop::Unreadable)
    }
}
