//! The user who ran sudo.

use std::{env, ffi::CString, path::PathBuf, process};

use anyhow::Context;
use nix::unistd::{self, Gid, Uid, User};

/// Variables that describe sudo's call or root's account, and are wrong for the user.
const STALE: [&str; 6] = ["MAIL", "SUDO_COMMAND", "SUDO_GID", "SUDO_HOME", "SUDO_UID", "SUDO_USER"];

/// Who a command runs as, and who owns the files.
pub struct Invoker {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    name: String,
    home: PathBuf,
    shell: Option<PathBuf>,
}

impl Invoker {
    /// The user who became root through sudo, if that is how this process runs.
    pub fn find() -> anyhow::Result<Option<Self>> {
        if !Uid::effective().is_root() {
            return Ok(None);
        }
        let Some(uid) = id_in("SUDO_UID")?.map(Uid::from_raw).filter(|uid| !uid.is_root()) else {
            return Ok(None);
        };
        // A user from a directory service has no account in a container, and can still be become.
        let account = User::from_uid(uid).ok().flatten();
        let gid = id_in("SUDO_GID")?.map(Gid::from_raw).or(account.as_ref().map(|user| user.gid));
        let gid = gid.context("SUDO_UID is set without SUDO_GID. Set both, or give --as-root")?;
        let Some(User { name, dir, shell, .. }) = account else {
            let name = env::var("SUDO_USER").unwrap_or_else(|_| uid.to_string());
            let home = env::var_os("SUDO_HOME").map_or_else(|| "/".into(), PathBuf::from);
            return Ok(Some(Self { uid, gid, groups: vec![gid], name, home, shell: None }));
        };
        let groups = unistd::getgrouplist(&CString::new(&*name)?, gid)
            .with_context(|| format!("cannot list the groups of {name}"))?;
        Ok(Some(Self { uid, gid, groups, name, home: dir, shell: Some(shell) }))
    }

    /// The user and group, as owners of a file.
    pub fn owner(&self) -> (u32, u32) {
        (self.uid.as_raw(), self.gid.as_raw())
    }

    /// Puts the user's account in place of root's in a command's environment.
    pub fn set_environment(&self, command: &mut process::Command) {
        command.env("HOME", &self.home).env("USER", &self.name).env("LOGNAME", &self.name);
        command.envs(self.shell.iter().map(|shell| ("SHELL", shell)));
        for name in STALE {
            command.env_remove(name);
        }
    }

    /// Becomes the user for good. It allocates nothing, so it may follow a `fork`.
    pub fn assume(&self) -> nix::Result<()> {
        unistd::setgroups(&self.groups)?;
        unistd::setgid(self.gid)?;
        unistd::setuid(self.uid)
    }
}

/// A value that is no ID is an error: going on would run the command as root.
fn id_in(variable: &str) -> anyhow::Result<Option<u32>> {
    let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let id = value.to_string_lossy().trim().parse().ok().filter(|&id| id != u32::MAX);
    id.map(Some).with_context(|| {
        format!("cannot tell who ran sudo: {variable} is {value:?}. Unset it, or give --as-root")
    })
}
