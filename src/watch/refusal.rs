//! Why memory cannot be watched.

/// Why nothing is kept in this process.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It lacks `PAGEMAP_SCAN`, or asynchronous write protection.
    #[error("this kernel cannot tell which pages were written; that takes Linux 6.7 or later, with userfaultfd")]
    OldKernel,
    /// A system call failed.
    #[error("the kernel or a sandbox refuses {what} ({cause})")]
    Denied {
        /// What was asked for.
        what: &'static str,
        /// The answer.
        cause: String,
    },
    /// The check at first use went wrong at this step.
    #[error("the kernel's record of written pages failed its check, at {0}")]
    FailedCheck(&'static str),
    /// It was forked, and has run no other program since.
    #[error("this process is a forked child")]
    Forked,
    /// A library or a device file, through which a network card or another process writes.
    #[error("the program uses {0}, which can write to memory unseen")]
    RemoteWriter(String),
    /// One of its libraries.
    #[error("the program has a GPU runtime of its own ({0}), which can write to memory unseen")]
    OwnRuntime(String),
    /// `VmPin` is not 0, or an io_uring may have fixed buffers.
    #[error("the program has pinned pages, which a device can write to unseen")]
    PinnedPages,
    /// A range can belong to only one.
    #[error("the program uses userfaultfd itself")]
    OwnUserfaultfd,
    /// A sample differed, on a page that the kernel called unwritten.
    #[error("a matrix has changed without the kernel seeing it")]
    Bypassed,
}

impl Refusal {
    pub(super) fn denied(what: &'static str, cause: std::io::Error) -> Self {
        Self::Denied { what, cause: cause.to_string() }
    }
}

/// Why one range is not watched.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    /// None is.
    #[error("{0}")]
    Off(#[from] Refusal),
    /// Another process could write to it, or to its file.
    #[error("it is not all private anonymous memory")]
    NotPrivate,
    /// The kernel's answer.
    #[error("the kernel will not watch it ({0})")]
    Unwatchable(String),
}
