//! The names of an array's files.

/// Added to the name of a file until it is whole and durable.
pub(super) const DRAFT_SUFFIX: &str = ".partial";

/// How the position of a shard, or of a plain chunk, becomes a path inside the array's directory.
#[derive(Clone, Copy, Debug)]
pub(super) struct KeyEncoding {
    /// Whether keys begin with `c`, as in version 3.
    pub has_prefix: bool,
    pub separator: char,
}

impl KeyEncoding {
    pub fn key(self, position: &[u64]) -> String {
        let mut parts: Vec<String> = position.iter().map(u64::to_string).collect();
        if self.has_prefix {
            parts.insert(0, "c".into());
        } else if parts.is_empty() {
            parts.push("0".into());
        }
        parts.join(&self.separator.to_string())
    }

    /// The position that has this key or, for a directory of keys, its first coordinates.
    pub fn position(self, key: &str) -> Option<Vec<u64>> {
        let mut parts = key.split(self.separator);
        if self.has_prefix && parts.next() != Some("c") {
            return None;
        }
        let position: Vec<u64> = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        (self.key(&position) == key).then_some(position)
    }
}

/// Whether a file or directory inside an array could be a key, or part of one, in any encoding.
pub(super) fn looks_like_key(name: &str) -> bool {
    let name = name.strip_suffix(DRAFT_SUFFIX).unwrap_or(name);
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    name == "c" || name.strip_prefix("c.").unwrap_or(name).split('.').all(is_number)
}
