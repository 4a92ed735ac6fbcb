//! The calls of `cairn.v1.ProfilerService`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use cairn_proto::v1::{self, profiler_service_server::ProfilerService};
use tonic::{Request, Response, Status};

use super::watchers::{Subscription, Watchers};
use crate::{
    pipeline::{Monitor, Settings},
    profile::{Counters, Labels, Matcher},
};

const MAX_MATCHERS: usize = 32;
/// An error travels in a header, which clients limit to a few KiB.
const MAX_QUOTED: usize = 100;

/// What `Status` reads of a running profiler. It must not block.
pub trait Gauges: Send + Sync + 'static {
    /// The counters now.
    fn counters(&self) -> Counters;
    /// The bytes of memory in use, by what they are used for.
    fn memory(&self) -> BTreeMap<&'static str, u64>;
}

impl Gauges for Monitor {
    fn counters(&self) -> Counters {
        Monitor::counters(self)
    }

    fn memory(&self) -> BTreeMap<&'static str, u64> {
        Monitor::memory(self)
    }
}

/// Answers the calls.
pub struct Service {
    watchers: Watchers,
    gauges: Box<dyn Gauges>,
    settings: v1::Settings,
    label_names: BTreeSet<String>,
    started: SystemTime,
}

impl Service {
    /// The service of an agent that starts now.
    pub fn new(
        watchers: Watchers,
        settings: &Settings,
        listen: Vec<String>,
        gauges: Box<dyn Gauges>,
    ) -> Self {
        let settings = v1::Settings {
            frequency: settings.frequency,
            pids: settings.filter.pids.clone(),
            cgroups: settings
                .filter
                .cgroups
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            labels: settings
                .labels
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            listen,
        };
        let built_in = Labels::BUILT_IN.iter().map(|name| name.to_string());
        let label_names = built_in.chain(settings.labels.keys().cloned()).collect();
        Self { watchers, gauges, settings, label_names, started: SystemTime::now() }
    }

    fn matchers(&self, texts: &[String]) -> Result<Vec<Matcher>, String> {
        if texts.len() > MAX_MATCHERS {
            return Err(format!("there are more than {MAX_MATCHERS} matchers. Join some with =~"));
        }
        texts.iter().map(|text| self.matcher(text)).collect()
    }

    fn matcher(&self, text: &str) -> Result<Matcher, String> {
        let matcher: Matcher =
            text.parse().map_err(|error| format!("cannot use {}: {error}", quoted(text)))?;
        if self.label_names.contains(matcher.label()) {
            return Ok(matcher);
        }
        let known: Vec<_> = self.label_names.iter().map(String::as_str).collect();
        Err(format!(
            "there is no label {}. Use one of {}",
            quoted(matcher.label()),
            known.join(", ")
        ))
    }
}

#[tonic::async_trait]
impl ProfilerService for Service {
    type WatchStream = Subscription;

    async fn watch(
        &self,
        request: Request<v1::WatchRequest>,
    ) -> Result<Response<Subscription>, Status> {
        let v1::WatchRequest { profile_type, matchers } = request.into_inner();
        let Ok(v1::ProfileType::Unspecified | v1::ProfileType::Cpu) = profile_type.try_into()
        else {
            return Err(Status::invalid_argument(format!(
                "there is no profile type {profile_type}. Use PROFILE_TYPE_CPU"
            )));
        };
        let matchers = self.matchers(&matchers).map_err(Status::invalid_argument)?;
        self.watchers.subscribe(matchers).map(Response::new)
    }

    async fn status(
        &self,
        _: Request<v1::StatusRequest>,
    ) -> Result<Response<v1::StatusResponse>, Status> {
        let queues = ("watch_queues", self.watchers.bytes() as u64);
        let memory = self.gauges.memory().into_iter().chain([queues]);
        let memory = memory.map(|(name, used_bytes)| (name.into(), v1::MemoryUse { used_bytes }));
        Ok(Response::new(v1::StatusResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            start_time: Some(self.started.into()),
            settings: Some(self.settings.clone()),
            counters: Some(self.gauges.counters().into()),
            memory: memory.collect(),
            resident_bytes: resident_bytes().unwrap_or(0),
            watchers: self.watchers.count() as u32,
        }))
    }
}

fn resident_bytes() -> procfs::ProcResult<u64> {
    Ok(procfs::process::Process::myself()?.statm()?.resident * procfs::page_size())
}

fn quoted(text: &str) -> String {
    let rest = if text.len() > MAX_QUOTED { "..." } else { "" };
    format!("{:?}{rest}", &text[..text.floor_char_boundary(MAX_QUOTED)])
}
