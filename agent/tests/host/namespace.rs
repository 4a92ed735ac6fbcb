//! A host of a test's own: PID and mount namespaces, which end with its script.

use std::{fs, ops::Deref, path::Path, time::Duration};

use crate::{
    profile::Profile,
    programs::{self, PRELUDE},
    support::{Ended, Lab, Running},
};

/// Only a hang takes this long.
pub const LIMIT: Duration = Duration::from_secs(180);

/// A lab that holds the usual programs.
pub struct Host(Lab);

/// Runs a script that calls `start`, and reads what was recorded.
#[track_caller]
pub fn profile(script: &str) -> Profile {
    Host::new().profile(script)
}

impl Host {
    pub fn new() -> Self {
        Self::with(&[])
    }

    /// With copies of these files too.
    pub fn with(files: &[String]) -> Self {
        let usual = programs::usual();
        let lab = Lab::new();
        for file in usual.iter().chain(files).map(Path::new) {
            fs::copy(file, lab.directory().join(file.file_name().unwrap())).unwrap();
        }
        Self(lab)
    }

    #[track_caller]
    pub fn boot(&self, script: &str) -> Running {
        let script = format!("{PRELUDE}{script}");
        self.start(&["unshare", "--pid", "--kill-child", "--mount-proc", "bash", "-c", &script])
    }

    /// Runs `script` and then `finish`. At most 0.1% of the samples may be lost.
    #[track_caller]
    pub fn profile(&self, script: &str) -> Profile {
        self.profile_lossy(script).with_none_lost()
    }

    /// The same for a test of faults, which may lose samples.
    #[track_caller]
    pub fn profile_lossy(&self, script: &str) -> Profile {
        self.recorded(self.boot(&format!("{script}\nfinish")).wait_within(LIMIT))
    }

    #[track_caller]
    pub fn recorded(&self, ended: Ended) -> Profile {
        let ended = ended.expect(0);
        assert!(!ended.stderr.contains("panicked"), "{ended}");
        eprint!("{}", ended.stderr);
        Profile::read(self.directory())
    }
}

impl Deref for Host {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.0
    }
}
