//! What the stages learn from a reply.

use std::sync::Arc;

use cairn_profile::Reason;
use cairn_runtimes::Absence;
use foldhash::HashMap;

use super::state::{GENERAL_WALKS, Stages};
use crate::{
    kernel::RETRY_AFTER,
    process::{AddressSpace, Contents, MappedRegion, RegionReport, SharedSpace},
    request::{Reply, Request},
    time::Time,
};

impl Stages {
    /// Records the reply to `request`, which `space` sent at `sent`. Where that is of no help, it
    /// records as much, so that no sample asks again at once.
    pub fn learn(
        &mut self,
        (request, space, sent): (&Request, &SharedSpace, Time),
        reply: Reply,
        now: Time,
    ) {
        if let (
            Request::Table(it, _) | Request::Rows(it, _) | Request::Names(it, ..),
            Reply::Nothing,
        ) = (request, &reply)
        {
            self.abandoned += 1;
            // A search for debug data is no reason to lose the file.
            if !matches!(request, Request::Names(_, addresses, _) if addresses.is_empty()) {
                self.reopen(&it.region, &space.borrow(), now);
            }
        }
        match (request, reply) {
            (_, Reply::Dropped) => {}
            (Request::Mappings, Reply::Mappings(snapshot)) => space.borrow_mut().merge(snapshot),
            (Request::Mappings, _) => space.borrow_mut().last_read = now,
            (Request::Open(reports), Reply::Opened(contents, root)) => {
                self.learn_contents(reports, contents, &mut space.borrow_mut(), now);
                space.borrow_mut().root = root;
            }
            (Request::Open(reports), _) => {
                self.learn_contents(reports, Vec::new(), &mut space.borrow_mut(), now)
            }
            (Request::Code(places), reply) => {
                let (rules, shapes, took) = if let Reply::Code(rules, shapes, took) = reply {
                    (rules, shapes, took)
                } else {
                    Default::default()
                };
                let id = *space.borrow().id;
                self.allowances.entry(id).or_insert(GENERAL_WALKS).spend(took, now);
                self.lookaheads.learn(id, places, (&rules, &shapes), now);
            }
            (Request::Table(it, wanted), Reply::Table(table, fingerprint)) => {
                self.tables.insert(it.file.id, (&table, fingerprint), wanted, space, now)
            }
            (Request::Table(it, _), Reply::Refused(reason)) => {
                self.tables.fail(it.file.id, reason, now)
            }
            (Request::Rows(it, addresses), Reply::Rows(rows)) => {
                self.rows.insert(it.file.id, addresses, rows, now)
            }
            (Request::Rows(it, _), Reply::Refused(reason)) => {
                self.rows.refuse(it.file.id, reason, now)
            }
            (Request::Table(..) | Request::Rows(..), _) => {}
            (Request::Names(it, addresses, searched), reply) => {
                if self.names.learn_file(it.file.id, (addresses, *searched), reply, now) {
                    self.stacks.clear();
                }
            }
            (Request::DebugData(..), Reply::DebugData(files)) => self.names.find_debug_data(&files),
            (Request::DebugData(..), _) => {}
            (Request::KernelNames(addresses), reply) => {
                let named = if let Reply::KernelNames(named) = reply { named } else { Vec::new() };
                self.names.learn_kernel(addresses, named, now)
            }
            (Request::Generated(addresses, _), reply) => {
                let found = if let Reply::Generated(names, took) = reply {
                    (names, took)
                } else {
                    Default::default()
                };
                self.generated.learn(space, (sent, addresses), found, now)
            }
            (Request::Functions(places), reply) => {
                let named = if let Reply::Functions(named) = reply { named } else { Vec::new() };
                self.names.functions.learn(places, named, now)
            }
            (Request::Engine, reply) => self.learn_engine(&mut space.borrow_mut(), reply, sent),
            (Request::Notes(views), reply) => {
                let found = match reply {
                    // After an `exec` they would be of another program.
                    Reply::Notes(notes, took)
                        if space.borrow().ended.is_none_or(|it| it > sent) =>
                    {
                        (notes, took)
                    }
                    _ => (Vec::new(), now.since(sent)),
                };
                self.names.engines.learn_notes(*space.borrow().id, (views, sent), found, now)
            }
            (Request::NotedFrames(notes), reply) => {
                let found = match reply {
                    Reply::NotedFrames(frames, took) => (frames, took),
                    // It may have kept a reader busy for all that time.
                    _ => (Vec::new(), now.since(sent)),
                };
                self.names.engines.learn_frames(*space.borrow().id, notes, found, now)
            }
            (Request::User(user), Reply::User(name)) => self.labeller.learn_user(*user, Some(name)),
            (Request::User(user), _) => self.labeller.learn_user(*user, None),
        }
    }

    fn learn_contents(
        &mut self,
        reports: &[RegionReport],
        found: Vec<Contents>,
        space: &mut AddressSpace,
        now: Time,
    ) {
        let found = found.into_iter().chain(std::iter::repeat(unreadable(space, now)));
        let found = HashMap::from_iter(reports.iter().map(|it| Arc::as_ptr(&it.region)).zip(found));
        for mapped in space.regions() {
            let Some(contents) = found.get(&Arc::as_ptr(&mapped.region)) else { continue };
            if let Contents::Elf { file, .. } = contents {
                let known = self.files.insert(file.id, Arc::downgrade(file));
                known.is_none().then(|| self.runtimes.meet(file));
            }
            // A relative that shares the region may have had more luck in the meantime.
            if matches!(*mapped.contents.borrow(), Contents::Elf { .. }) {
                continue;
            }
            mapped.contents.replace(contents.clone());
            // Only the mapping sets of such a process leave a memfd out.
            if space.history.last_generated().is_some() {
                mapped.opened.set(now);
            }
        }
        space.find_engine();
    }

    fn learn_engine(&mut self, space: &mut AddressSpace, reply: Reply, sent: Time) {
        let Some(engine) = &mut space.engine else { return };
        engine.asked = Some((engine.asked.map_or(sent, |(first, _)| first), sent));
        match reply {
            Reply::Engine(Ok((name, layout))) => {
                self.runtimes.understand(&name);
                (engine.layout, engine.is_news) = (Some(layout.into()), true);
                self.lookaheads.forget(*space.id);
            }
            Reply::Engine(Err(Absence::Unknown(name, why))) => {
                self.runtimes.refuse(&name, &engine.file.path, &why);
                engine.place = None;
            }
            _ => {}
        }
    }

    /// Has a region opened afresh, unless that has just been tried. It may then have another file.
    fn reopen(&mut self, report: &RegionReport, space: &AddressSpace, now: Time) {
        let is_it = |mapped: &&MappedRegion| Arc::ptr_eq(&mapped.region, &report.region);
        if let Some(mapped) = space.regions().find(is_it) {
            let is_repeated = now.since(mapped.abandoned.replace(now)) < RETRY_AFTER;
            mapped.contents.replace(if is_repeated {
                unreadable(space, now)
            } else {
                Contents::Unopened
            });
            space.history.forget_notable();
        }
        self.stacks.clear();
    }
}

fn unreadable(space: &AddressSpace, now: Time) -> Contents {
    Contents::Failed { reason: Reason::UnreadableFile, at: now, space: *space.id }
}
