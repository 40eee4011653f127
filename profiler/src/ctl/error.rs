/// Why a command failed. It displays as one line that says what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The counter that was read is not enabled.
    Disabled,
    NoSuchFunction,
    /// The function has no code of its own.
    Inlined,
    /// The program lacks the symbols that would tell.
    Stripped,
    /// The kernel, or the function's code, does not allow a probe.
    NotSupported,
    /// A glob matches more functions than the limit.
    TooMany,
    BadCommand,
    /// There is no rprof that this user may control, or its recording has ended.
    NotRunning,
    /// There are several, and none was chosen.
    Ambiguous,
    Io,
}

impl ErrorKind {
    /// With their names on the wire.
    pub(crate) const ALL: [(Self, &str); 10] = [
        (Self::Disabled, "disabled"),
        (Self::NoSuchFunction, "no-such-function"),
        (Self::Inlined, "inlined"),
        (Self::Stripped, "stripped"),
        (Self::NotSupported, "not-supported"),
        (Self::TooMany, "too-many"),
        (Self::BadCommand, "bad-command"),
        (Self::NotRunning, "not-running"),
        (Self::Ambiguous, "ambiguous"),
        (Self::Io, "io"),
    ];
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot talk to rprof: {cause}"))
    }
}
