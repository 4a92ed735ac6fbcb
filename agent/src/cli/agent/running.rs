//! The parts of an agent, in the order in which they start and stop.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use cairn_gate::{Gate, PodWatch, Pods};
use cairn_host::pipeline::{Monitor, Pipeline, Settings};
use cairn_profile::{Counters, Sample, Sink};
use cairn_serve::{
    otlp::{Backlog, Destination, Exporter},
    server::{Listener, Queries, QueryLimits, Server, Setup, Watchers},
};
use cairn_store::{Spool, Store, StoreSettings, WriterThread};

use super::{filtering::Filtering, gauges::AgentGauges};
use crate::cli::{Usage, stop::CHECK_INTERVAL};

/// An agent's settings, all checked.
pub(super) struct AgentPlan {
    pub sampling: Settings,
    pub filtering: Filtering,
    pub store: Option<StoreSettings>,
    pub limits: QueryLimits,
    pub destination: Option<Destination>,
}

pub(super) struct Running {
    pipeline: Pipeline,
    monitor: Monitor,
    gate: Option<Gate>,
    writer_thread: Option<WriterThread>,
    exporter: Option<Exporter>,
    server: Server,
}

impl Running {
    pub fn start(plan: AgentPlan, listeners: Vec<Listener>) -> anyhow::Result<Self> {
        let AgentPlan {
            mut sampling,
            filtering: Filtering { rules, kubernetes, label_names },
            store,
            limits,
            destination,
        } = plan;
        let budget = sampling.budget()?;
        let (store, writer) = store.map(Store::open).transpose()?.unzip();
        let spool =
            (store.is_none() && destination.is_some()).then(|| Spool::new(budget.store as usize));
        let queries = Queries::new(store.clone(), label_names, limits).recording(sampling.types);
        let backlog = destination.as_ref().and_then(|_| {
            let stored =
                store.clone().map(|store| Backlog::of_store(store, Arc::clone(queries.pool())));
            stored.or(spool.clone().map(Backlog::of_spool))
        });

        let watchers = Watchers::within(budget.sink as usize);
        let (mut publish, watching) = (watchers.sink(), watchers.clone());
        sampling.is_watched = Arc::new(move || watching.count() > 0);
        let mut sink: Sink = Box::new(move |samples: &[Sample]| {
            store.iter().for_each(|store| store.add(samples));
            spool.iter().for_each(|spool| spool.add(samples));
            publish(samples);
        });
        let mut gate = None;
        if kubernetes.is_some() || !rules.is_empty() {
            sampling.exclusions = (!rules.is_empty()).then(Default::default);
            let (pods, kernel) = (
                kubernetes.as_ref().map(|_| Pods::default()),
                sampling.exclusions.clone().unwrap_or_default(),
            );
            sink = gate
                .insert(Gate::new(rules.clone(), pods, budget.held as usize, kernel, sink))
                .sink();
        }
        let pods = kubernetes
            .zip(gate.clone())
            .map(|(settings, gate)| PodWatch::start(settings, gate))
            .transpose()
            .map_err(|error| Usage(format!("{error:#}")))?;

        let pipeline = Pipeline::start(&sampling, sink)?;
        let (monitor, counted, withheld) = (pipeline.monitor(), pipeline.monitor(), gate.clone());
        let missing = move || {
            let withheld = withheld.as_ref().map(|it| it.status().samples_withheld);
            let lost = counted.counters().by_type().map(|(of, it)| (of, it.samples_lost)).collect();
            [lost, withheld.unwrap_or_default()]
        };
        let pool = Arc::clone(queries.pool());
        let writer_thread = writer.map(|it| WriterThread::start(it, pool, missing)).transpose()?;
        let exporter =
            destination.zip(backlog).map(|(it, backlog)| it.start(backlog)).transpose()?;
        let export = exporter.as_ref().map(Exporter::monitor);
        let gauges =
            AgentGauges { pipeline: monitor.clone(), gate: gate.clone(), rules, pods, export };
        let queries = queries.after({
            let monitor = monitor.clone();
            move || monitor.catch_up()
        });
        let server = Server::start(listeners, watchers, queries, setup(&sampling)?, gauges)?;
        Ok(Self { pipeline, monitor, gate, writer_thread, exporter, server })
    }

    /// Does what is due, and tells when to come again, if all threads are alive.
    pub fn tend(&self) -> Option<Duration> {
        self.gate.iter().for_each(|gate| gate.release(false));
        let is_alive = self.monitor.is_running()
            && self.server.is_running()
            && self.writer_thread.as_ref().is_none_or(WriterThread::is_running)
            && self.exporter.as_ref().is_none_or(Exporter::is_running);
        let holds_samples = self.gate.as_ref().is_some_and(|gate| gate.status().samples_held > 0);
        is_alive.then_some(if holds_samples { Duration::from_secs(1) } else { CHECK_INTERVAL })
    }

    pub fn is_stalled(&self) -> bool {
        self.monitor.is_stalled()
    }

    /// Each part hands its last samples to the next.
    pub fn stop(self) -> anyhow::Result<Counters> {
        let counters = self.pipeline.stop().context("sampling has stopped");
        self.gate.iter().for_each(|gate| gate.release(true));
        let stored = self.writer_thread.map_or(Ok(()), WriterThread::stop);
        let served = self.server.stop();
        let exported = self.exporter.map_or(Ok(()), Exporter::stop);
        counters.and_then(|counters| stored.and(served).and(exported).map(|()| counters))
    }
}

/// `settings`, as the status tells of them.
fn setup(settings: &Settings) -> anyhow::Result<Setup> {
    let (filter, labels) = (&settings.filter, settings.labels.iter());
    let sampling = cairn_proto::v1::Settings {
        frequency: settings.frequency,
        pids: filter.pids.clone(),
        cgroups: filter.cgroups.iter().map(|path| path.display().to_string()).collect(),
        labels: labels.map(|(name, value)| (name.into(), value.into())).collect(),
        profile_types: settings.types.iter().map(|it| it.number()).collect(),
        listen: Vec::new(),
        cpus_left_out: settings.cpus_left_out.iter().collect(),
    };
    Ok(Setup { sampling, limits: settings.budget()?.limits() })
}
