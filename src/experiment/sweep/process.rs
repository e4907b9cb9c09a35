//! Child processes that save their work when they are told to stop.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

/// The hidden command that executes a job.
pub(crate) const JOB_COMMAND: &str = "sweep-job";
pub(super) const POLL: Duration = Duration::from_millis(20);

pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
    // In its own process group, a child gets only our SIGTERM. The terminal's Ctrl-C would be a
    // second signal, which kills it before it has saved.
    command.process_group(0);
    #[cfg(target_os = "linux")]
    // SAFETY: `prctl` is a plain system call, which may be made between fork and exec.
    unsafe {
        // The child gets SIGTERM if this process is killed.
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        });
    }
    command.spawn()
}

/// `child` must not have been waited for, so that its id is still its own.
pub(super) fn terminate(child: &Child) {
    // SAFETY: `kill` takes any numbers.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
}
