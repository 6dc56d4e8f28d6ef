//! The mechanisms that keep several transfers in flight.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

/// How [`LocalStorage`](crate::storage::LocalStorage) keeps several transfers in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    /// io_uring where the kernel allows it, otherwise `Pwritev`. Each rank decides for itself.
    #[default]
    Auto,
    /// io_uring. Opening a file fails where it is refused.
    IoUring,
    /// Positioned writes and reads on a few threads.
    Pwritev,
    /// A tokio-uring runtime. Opening a file fails without the `tokio-uring` feature, or where io_uring is refused.
    TokioUring,
}

impl Backend {
    /// Its name in hints and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::IoUring => "io_uring",
            Self::Pwritev => "pwritev",
            Self::TokioUring => "tokio_uring",
        }
    }

    /// Says why this back end cannot run on the calling thread, if it cannot.
    pub fn check(self) -> io::Result<()> {
        let refusal = match self {
            Self::Auto | Self::Pwritev => return Ok(()),
            Self::TokioUring if !cfg!(feature = "tokio-uring") => {
                "fcoll was built without its tokio-uring feature".into()
            }
            #[cfg(target_os = "linux")]
            Self::IoUring | Self::TokioUring => match super::ring::open(1) {
                Ok(_) => return Ok(()),
                Err(error) => format!("io_uring is refused: {error}"),
            },
            #[cfg(not(target_os = "linux"))]
            Self::IoUring | Self::TokioUring => String::from("io_uring needs Linux"),
        };
        let message = format!("the {} back end was asked for, but {refusal}; `auto` works everywhere", self.name());
        Err(io::Error::new(ErrorKind::Unsupported, message))
    }
}
