//! The names of places in interpreted functions.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use cairn_profile::Frame;

use super::{cache::FrameCache, merge::NamedChain, naming::Naming};
use crate::{
    request::Request,
    sample::{FunctionRecord, InterpretedStack},
    time::Time,
};

/// By key and position.
#[derive(Default)]
pub(crate) struct FunctionNames {
    pub(super) frames: FrameCache<(u64, u32)>,
    /// Those that could not be read stand until the next [`Self::expire`].
    unread: BTreeSet<(u64, u32)>,
}

impl FunctionNames {
    pub fn learn(
        &mut self,
        places: &BTreeMap<(u64, u32), Arc<FunctionRecord>>,
        named: Vec<Option<Vec<Frame>>>,
        now: Time,
    ) {
        for (place, frames) in places.keys().zip(named.into_iter().chain(std::iter::repeat(None))) {
            match frames {
                Some(frames) => self.frames.insert(*place, frames, now),
                None => drop(self.unread.insert(*place)),
            }
        }
    }

    pub(super) fn expire(&mut self) {
        self.unread.clear();
    }

    /// Without one function that can be read, it is some other build than was thought.
    pub(super) fn name(
        &self,
        stack: &InterpretedStack,
        naming: &mut Naming,
    ) -> Result<Option<NamedChain<'_>>, Request> {
        let mut links = Vec::with_capacity(stack.frames.len());
        let (mut lacking, mut language) = (BTreeMap::new(), None);
        for frame in &stack.frames {
            let named = frame.function.as_ref().and_then(|function| {
                let place = (function.key, frame.position);
                let named = self.frames.get(&place, naming.deadline.now);
                if named.is_some() {
                    language = language.or(Some(function.language));
                } else if !self.unread.contains(&place) {
                    lacking.insert(place, function.clone());
                }
                named
            });
            naming.is_lasting &= named.is_some();
            links.push((named, frame.entry));
        }
        if !lacking.is_empty() {
            naming.wait_or_do_without(Request::Functions(lacking))?;
        }
        Ok(language.and_then(|language| NamedChain::new(language, links, stack.end)))
    }
}
