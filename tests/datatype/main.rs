//! Datatypes through the public API: against a naive model, on known answers, and at their limits.

use fcoll::{Datatype, Distribution, Order, Primitive};

mod against_model;
mod known_answers;
mod limits;
#[path = "../model/typemap.rs"]
mod typemap;
