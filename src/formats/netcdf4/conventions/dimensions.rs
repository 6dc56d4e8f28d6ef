//! Finding a dimension for every axis of every dataset.

use std::collections::HashMap;

use super::attributes::value;
use super::names::{CLASS, DIMENSION_NUMBER, DIMENSION_NUMBERS, Flavour, SCALE_CLASS};
use crate::formats::netcdf4::disk::{Dataset, Layout, Object, UNLIMITED};
use crate::schema::{Dimension, split_name};

pub struct Dimensions {
    pub list: Vec<Dimension>,
    /// For each dataset, by its position, the place in the list of each axis's dimension.
    pub of_datasets: HashMap<usize, Vec<usize>>,
    /// The length of the unlimited dimension.
    pub steps: u64,
}

struct Candidate {
    path: String,
    length: u64,
    is_unlimited: bool,
    /// Whether every dataset that has it can grow along it, as its first axis.
    can_grow: bool,
}

pub fn text_of(object: &Object, name: &str) -> Option<String> {
    value(object.attribute(name)?, Flavour::Netcdf).ok()?.text().map(String::from)
}

fn numbers_of(object: &Object, name: &str) -> Option<Vec<i64>> {
    value(object.attribute(name)?, Flavour::Netcdf).ok()?.numbers()?.to_vec().ok()
}

pub fn is_scale(object: &Object) -> bool {
    let has_axes = object.dataset().is_some_and(|dataset| !dataset.space.shape.is_empty());
    has_axes && text_of(object, CLASS).is_some_and(|class| class == SCALE_CLASS)
}

fn is_unlimited(dataset: &Dataset, axis: usize) -> bool {
    dataset.space.max_shape[axis] == UNLIMITED && matches!(dataset.layout, Layout::Chunked { .. })
}

/// `datasets` has the position and path of each. A schema has one unlimited dimension: the one called `preferred`, or
/// else the first that can grow. Any other is taken as fixed at its present length.
pub fn find(objects: &[Object], datasets: &[(usize, String)], preferred: Option<&str>) -> Dimensions {
    let dataset_at = |position: usize| objects[position].dataset().expect("only datasets are listed");
    let scales = Scales::new(objects, datasets);
    let mut candidates: Vec<Candidate> = Vec::new();
    for &(position, path) in &scales.in_order {
        let (length, is_unlimited) = (dataset_at(position).space.shape[0], is_unlimited(dataset_at(position), 0));
        candidates.push(Candidate { path: path.into(), length, is_unlimited, can_grow: is_unlimited });
    }
    let scales_of_axes: Vec<_> = datasets.iter().map(|&(position, _)| scales.of_axes(objects, position)).collect();

    // As in netCDF, an unlimited dimension is as long as its longest variable.
    for (&(position, _), scales) in datasets.iter().zip(&scales_of_axes) {
        let dataset = dataset_at(position);
        for (axis, &scale) in scales.iter().enumerate().filter(|(axis, _)| is_unlimited(dataset, *axis)) {
            if let Some(candidate) = scale.map(|scale| &mut candidates[scale]).filter(|it| it.is_unlimited) {
                candidate.length = candidate.length.max(dataset.space.shape[axis]);
            }
        }
    }

    let mut unnamed = Unnamed::default();
    let mut of_datasets = HashMap::new();
    for (&(position, _), scales) in datasets.iter().zip(scales_of_axes) {
        let dataset = dataset_at(position);
        let mut places: Vec<usize> = Vec::new();
        for (axis, scale) in scales.into_iter().enumerate() {
            let (length, is_unlimited) = (dataset.space.shape[axis], is_unlimited(dataset, axis));
            let can_grow = is_unlimited && axis == 0;
            let fits =
                |&scale: &usize| candidates[scale].length == length || candidates[scale].is_unlimited && is_unlimited;
            let place = scale.filter(fits).unwrap_or_else(|| unnamed.find(&mut candidates, length, can_grow, &places));
            candidates[place].can_grow &= can_grow;
            places.push(place);
        }
        of_datasets.insert(position, places);
    }
    let (list, steps) = decide(candidates, preferred);
    Dimensions { list, of_datasets, steps }
}

fn decide(candidates: Vec<Candidate>, preferred: Option<&str>) -> (Vec<Dimension>, u64) {
    let mut namesakes = HashMap::<&str, usize>::new();
    for candidate in &candidates {
        *namesakes.entry(split_name(&candidate.path).1).or_default() += 1;
    }
    let dimension = |candidate: &Candidate| {
        let own_name = split_name(&candidate.path).1;
        let name = if namesakes[own_name] == 1 { own_name } else { &candidate.path };
        Dimension { name: name.into(), length: Some(candidate.length) }
    };
    let mut list: Vec<Dimension> = candidates.iter().map(dimension).collect();
    let growing = || (0..list.len()).filter(|&place| candidates[place].can_grow);
    let unlimited = growing().find(|&place| Some(list[place].name()) == preferred).or(growing().next());
    let steps = unlimited.and_then(|place| list[place].length.take());
    (list, steps.unwrap_or(0))
}

/// The dimension scales of a file. Their places in netCDF's order are their places among the candidates.
struct Scales<'a> {
    in_order: Vec<(usize, &'a str)>,
    by_position: HashMap<usize, usize>,
    by_number: HashMap<i64, usize>,
}

impl<'a> Scales<'a> {
    fn new(objects: &[Object], datasets: &'a [(usize, String)]) -> Self {
        let number_of = |position: usize| numbers_of(&objects[position], DIMENSION_NUMBER)?.first().copied();
        let scales = datasets.iter().filter(|(position, _)| is_scale(&objects[*position]));
        let mut in_order: Vec<_> = scales.map(|(position, path)| (*position, path.as_str())).collect();
        in_order.sort_by_cached_key(|&(position, _)| number_of(position).unwrap_or(i64::MAX));
        let places = || in_order.iter().enumerate().map(|(place, &(position, _))| (position, place));
        let by_number = places().filter_map(|(position, place)| Some((number_of(position)?, place))).collect();
        Self { by_position: places().collect(), by_number, in_order }
    }

    fn of_axes(&self, objects: &[Object], position: usize) -> Vec<Option<usize>> {
        let dataset = objects[position].dataset().expect("only datasets are listed");
        let numbers = numbers_of(&objects[position], DIMENSION_NUMBERS).unwrap_or_default();
        let scale_of = |axis: usize| {
            let itself = self.by_position.get(&position).filter(|_| axis == 0);
            let attached = || dataset.scales.get(axis)?.iter().find_map(|scale| self.by_position.get(scale));
            let numbered = || self.by_number.get(numbers.get(axis)?);
            itself.or_else(attached).or_else(numbered).copied()
        };
        (0..dataset.space.shape.len()).map(scale_of).collect()
    }
}

/// The dimensions that are made up for axes without a scale, and named as netCDF names them.
#[derive(Default)]
struct Unnamed {
    /// Their places, by length and whether they can grow.
    alike: HashMap<(u64, bool), Vec<usize>>,
}

impl Unnamed {
    /// One that the dataset has not `taken` for another axis.
    fn find(&mut self, candidates: &mut Vec<Candidate>, length: u64, can_grow: bool, taken: &[usize]) -> usize {
        let alike = self.alike.entry((length, can_grow)).or_default();
        alike.iter().copied().find(|place| !taken.contains(place)).unwrap_or_else(|| {
            let place = candidates.len();
            candidates.push(Candidate { path: format!("phony_dim_{place}"), length, is_unlimited: can_grow, can_grow });
            alike.push(place);
            place
        })
    }
}
