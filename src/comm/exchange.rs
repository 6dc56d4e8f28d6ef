//! The collectives in which each rank has different values for different ranks.

use std::iter;

use serde_bytes::{ByteBuf, Bytes};

use super::call::Call;
use super::ranks::check_rank;
use super::{Communicator, Value, wire};
use crate::{Error, Result};

/// If all ranks' parcels together are no longer than this, they ride on the opening agreement.
const RIDING_BYTES: usize = 8 << 10;
/// Forwarding copies a value up to log2(ranks) times. For longer ones a message of their own is cheaper.
const FORWARDED_VALUE_BYTES: usize = 1 << 10;

/// An encoded value with its addresses. Parcels are kept back to back in byte strings.
struct Parcel<'a> {
    to: usize,
    from: usize,
    value: &'a [u8],
}

impl Parcel<'_> {
    fn append_to(&self, parcels: Vec<u8>) -> Result<Vec<u8>> {
        wire::append(parcels, &(self.to, self.from, Bytes::new(self.value)))
    }
}

fn each_parcel(mut parcels: &[u8]) -> impl Iterator<Item = Result<Parcel<'_>>> {
    iter::from_fn(move || {
        let next = (!parcels.is_empty()).then(|| wire::take(parcels))?;
        parcels = next.as_ref().map_or(&[], |(_, rest)| rest);
        Some(next.map(|((to, from, value), _)| Parcel { to, from, value }))
    })
}

impl Communicator {
    /// Delivers each value to the rank paired with it, and returns the values for this rank with their sources: sorted
    /// by source, and for one source in the order given.
    ///
    /// No rank needs to know who will send to it, and each sends O(log ranks) messages.
    pub fn sparse_exchange<T: Value>(&self, outgoing: Vec<(usize, T)>) -> Result<Vec<(usize, T)>> {
        self.collective("sparse_exchange", |call| call.sparse_exchange(Ok(outgoing)))
    }

    /// Gives `outgoing[r]` to rank r, and returns what each rank had for this one. Values may differ in size.
    pub fn all_to_all_v<T: Value>(&self, outgoing: Vec<T>) -> Result<Vec<T>> {
        self.collective("all_to_all_v", |call| {
            let (given, size) = (outgoing.len(), self.size());
            let encoded: Result<Vec<_>> = if given == size {
                outgoing.into_iter().map(|value| wire::encode(&value)).collect()
            } else {
                Err(Error::invalid(format!("all_to_all_v needs a value for each of {size} ranks, but got {given}")))
            };
            let longest = encoded.as_ref().map(|all| all.iter().map(Vec::len).fold(0, usize::max));
            let longest_bytes = call.agree(longest.map_err(Error::clone), usize::max, |longest| longest)?;
            let mut encoded = encoded?.into_iter().enumerate();
            if longest_bytes > FORWARDED_VALUE_BYTES {
                encoded.try_for_each(|(to, value)| call.send(to, value))?;
                return (0..size).map(|from| call.or_abort(wire::decode(&call.receive(from)?))).collect();
            }
            let parcels = encoded.try_fold(Vec::new(), |all, (to, value)| {
                Parcel { to, from: self.rank(), value: &value }.append_to(all)
            });
            let delivered = call.or_abort(parcels.and_then(|parcels| call.open(&call.forward(parcels)?)))?;
            Ok(delivered.into_iter().map(|(_, value)| value).collect())
        })
    }
}

impl Call<'_> {
    pub fn sparse_exchange<T: Value>(&self, outgoing: Result<Vec<(usize, T)>>) -> Result<Vec<(usize, T)>> {
        let parcels = outgoing.and_then(|outgoing| {
            outgoing.into_iter().try_fold(Vec::new(), |all, (to, value)| {
                check_rank(to, self.comm.size())?;
                Parcel { to, from: self.comm.rank(), value: &wire::encode(&value)? }.append_to(all)
            })
        });
        let riding = parcels.as_ref().map(|mine| (mine.len() <= RIDING_BYTES).then(|| ByteBuf::from(mine.as_slice())));
        let join = |lower: Option<ByteBuf>, higher: Option<ByteBuf>| {
            let (mut all, higher) = lower.zip(higher)?;
            all.extend_from_slice(&higher);
            (all.len() <= RIDING_BYTES).then_some(all)
        };
        let delivered = match self.agree(riding.map_err(Error::clone), join, |all| all)? {
            Some(everybodys) => everybodys.into_vec(),
            None => self.or_abort(self.forward(parcels?))?,
        };
        self.or_abort(self.open(&delivered))
    }

    /// Moves parcels to their ranks. Round k carries those whose remaining distance has bit k set 2^k ranks ahead.
    fn forward(&self, mut held: Vec<u8>) -> Result<Vec<u8>> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        for hop in (0..size.next_power_of_two().trailing_zeros()).map(|round| 1 << round) {
            let (mut staying, mut going) = (Vec::new(), Vec::new());
            for parcel in each_parcel(&held) {
                let parcel = parcel?;
                if ((parcel.to + size - rank) % size) & hop == 0 {
                    staying = parcel.append_to(staying)?;
                } else {
                    going = parcel.append_to(going)?;
                }
            }
            self.send((rank + hop) % size, going)?;
            staying.extend_from_slice(&self.receive((rank + size - hop) % size)?);
            held = staying;
        }
        Ok(held)
    }

    /// Decodes the parcels that are addressed to this rank.
    fn open<T: Value>(&self, parcels: &[u8]) -> Result<Vec<(usize, T)>> {
        let mut mine = Vec::new();
        for parcel in each_parcel(parcels) {
            let Parcel { to, from, value } = parcel?;
            if to == self.comm.rank() {
                mine.push((from, wire::decode(value)?));
            }
        }
        mine.sort_by_key(|(from, _)| *from);
        Ok(mine)
    }
}
