//! The `fcoll` command.

fn main() {}
