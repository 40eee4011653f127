//! Acting with another user's rights while rprof itself is root.

use std::ffi::CString;
use std::{env, io, thread};

use nix::unistd::{self, User, getgrouplist};
use rustix::process::{Gid, Uid, geteuid, getgroups};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

impl Credentials {
    /// The user who ran `sudo rprof`, if that is how it was started.
    pub fn of_sudo_caller() -> Option<Self> {
        let id = |name: &str| env::var(name).ok()?.parse::<u32>().ok().filter(|&id| id != u32::MAX);
        let (uid, gid) = (id("SUDO_UID")?, id("SUDO_GID")?);
        if !geteuid().is_root() || uid == 0 {
            return None;
        }
        let mut caller = Self { uid, gid, groups: vec![gid] };
        let name = caller.account().and_then(|account| CString::new(account.name).ok());
        if let Some(groups) = name.and_then(|name| getgrouplist(&name, gid.into()).ok()) {
            caller.groups = groups.into_iter().map(Into::into).collect();
        }
        Some(caller)
    }

    pub fn account(&self) -> Option<User> {
        User::from_uid(self.uid.into()).ok().flatten()
    }

    /// Gives up root for good, in the calling thread alone. It does not allocate, so a forked
    /// child can call it.
    pub fn switcher(&self) -> impl Fn() -> io::Result<()> + Send + Sync + 'static {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let groups: Vec<Gid> = self.groups.iter().map(|&group| Gid::from_raw(group)).collect();
        move || {
            set_thread_groups(&groups)?;
            set_thread_res_gid(gid, gid, gid)?;
            Ok(set_thread_res_uid(uid, uid, uid)?)
        }
    }
}

/// Runs `work` with the rights of `user`, so that the kernel makes every access check.
pub fn act_as<T: Send>(
    user: Option<&Credentials>,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let Some(user) = user.filter(|user| geteuid().is_root() && user.uid != 0) else {
        return work();
    };
    let switch = user.switcher();
    thread::scope(|scope| scope.spawn(|| switch().and_then(|()| work())).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Like [`act_as`], for work that cannot leave this thread. Only the checks on files change.
pub fn open_files_as<T>(uid: u32, gid: u32, work: impl FnOnce() -> T) -> T {
    struct Own(unistd::Uid, unistd::Gid, Vec<Gid>);
    impl Drop for Own {
        fn drop(&mut self) {
            unistd::setfsuid(self.0);
            unistd::setfsgid(self.1);
            let _ = set_thread_groups(&self.2);
        }
    }
    let _restored = (geteuid().is_root() && uid != 0).then(|| {
        let groups = getgroups().unwrap_or_default();
        let _ = set_thread_groups(&[]);
        Own(unistd::setfsuid(uid.into()), unistd::setfsgid(gid.into()), groups)
    });
    work()
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;

    #[test]
    fn a_private_file_is_closed_only_while_another_user_opens_files() {
        let private = tempfile::NamedTempFile::new().unwrap();
        let opens = || File::open(private.path()).is_ok();
        // Only root has rights to put aside.
        assert_eq!(open_files_as(65534, 65534, opens), !geteuid().is_root());
        assert!(opens());
    }
}
