//! Inputs that have arrays but no dimensions: a checkpoint, a series of them, or an npy file.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use fcoll::checkpoint::Checkpoint;
use fcoll::dataset::{Attribute, Compression, Schema, State};
use fcoll::formats::npy::NpyFile;
use fcoll::{Communicator, Element, ElementType, Error, File, Result, Source};
use serde_json::Value;

use super::array::Array;
use super::copier::{Input, request};
use super::settings::Settings;
use crate::checkpoint::series_with_steps;

/// The name of a series' unlimited dimension and of its coordinate, and of a single checkpoint's attribute.
const STEP: &str = "step";
/// The name of an npy file's one array.
const NPY_VARIABLE: &str = "data";

pub fn open_npy(comm: &Communicator, path: &Path, settings: &Settings) -> Result<Input> {
    let mut file = NpyFile::open_in(File::options().read(true).hints(settings.hints.clone()).open(comm, path)?)?;
    let array = Array::new(NPY_VARIABLE, file.header().element_type(), file.header().shape().to_vec());
    let arrays = [array];
    Ok(Input {
        schema: with_variables(Schema::new(), &arrays, None, settings),
        unreadable: Vec::new(),
        size_bytes: arrays[0].size_bytes(),
        copy: Box::new(move |copier| {
            copier.copy(0, &arrays, |wanted| {
                wanted.into_iter().try_for_each(|it| file.read_all(&it.part, it.sink).map(drop))
            })
        }),
    })
}

pub fn open_checkpoint(comm: &Communicator, path: &Path, settings: &Settings) -> Result<Input> {
    let mut checkpoint = Checkpoint::open_with(comm, path, File::options().hints(settings.hints.clone()))?;
    let mut unreadable = BTreeMap::new();
    let arrays = arrays_of(&checkpoint, &mut unreadable);
    let mut schema = Schema::new();
    if checkpoint.has_checksums() {
        schema = schema.attribute(STEP, checkpoint.step());
    }
    for (key, _) in checkpoint.metadata_json() {
        schema = schema.attribute(key, attribute_of(&checkpoint.metadata(key)?));
    }
    Ok(Input {
        schema: with_variables(schema, &arrays, None, settings),
        unreadable: unreadable.into_iter().collect(),
        size_bytes: arrays.iter().map(Array::size_bytes).sum(),
        copy: Box::new(move |copier| copier.copy(0, &arrays, |wanted| checkpoint.restore(request(wanted)))),
    })
}

pub fn open_series(comm: &Communicator, path: &Path, settings: &Settings) -> Result<Input> {
    let (mut series, steps) = series_with_steps(comm, path, settings.hints.clone())?;
    let mut survey = Survey { steps: steps.len(), ..Survey::default() };
    for (index, &step) in steps.iter().enumerate() {
        survey.add(index, &series.checkpoint(step)?)?;
    }
    let (schema, tracks) = survey.schema(&steps, settings);
    Ok(Input {
        schema,
        unreadable: survey.unreadable.into_iter().collect(),
        size_bytes: survey.size_bytes,
        copy: Box::new(move |copier| {
            for (index, &step) in steps.iter().enumerate() {
                copier.output.append(tracks.iter().fold(State::new(), |state, track| track.add_to(state, index)))?;
                let mut checkpoint = series.checkpoint(step)?;
                let arrays = arrays_of(&checkpoint, &mut BTreeMap::new());
                copier.copy(index as u64, &arrays, |wanted| checkpoint.restore(request(wanted)))?;
            }
            Ok(())
        }),
    })
}

fn arrays_of(checkpoint: &Checkpoint, unreadable: &mut BTreeMap<String, String>) -> Vec<Array> {
    let mut arrays = Vec::new();
    for info in checkpoint.arrays() {
        match info.element_type().and_then(|element| Ok(Array::new(info.name(), &element, info.shape_in_elements()?))) {
            // These are read as bytes, which would not be the numbers that they stand for.
            Ok(_) if info.dtype().starts_with("F8") => {
                _ = unreadable.insert(info.name().into(), format!("it is {info}"))
            }
            Ok(array) => arrays.push(array),
            Err(error) => _ = unreadable.insert(info.name().into(), error.cause().into()),
        }
    }
    arrays
}

/// Declares the arrays' variables. Those of one length along one axis share a dimension, such as `axis0_512`.
fn with_variables(mut schema: Schema, arrays: &[Array], steps: Option<&str>, settings: &Settings) -> Schema {
    let mut declared = HashSet::new();
    for array in arrays {
        for column in &array.columns {
            let mut names: Vec<String> = steps.map(String::from).into_iter().collect();
            for (axis, &length) in array.shape.iter().chain(&column.inner_shape).enumerate() {
                let name = format!("axis{axis}_{length}");
                if declared.insert(name.clone()) {
                    schema = schema.dimension(&name, length);
                }
                names.push(name);
            }
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            schema = schema.variable_of_type(&column.variable, settings.element(&column.element), &names);
            schema = schema.compression(settings.compression(Compression::None));
        }
    }
    schema
}

fn attribute_of(value: &Value) -> Attribute {
    let number = || value.as_i64().map(Attribute::from).or(value.as_u64().map(Attribute::from));
    let plain = value.as_str().map(Attribute::from).or_else(number).or(value.as_f64().map(Attribute::from));
    plain.unwrap_or_else(|| Attribute::Json(value.to_string()))
}

/// What the checkpoints of a series hold between them.
#[derive(Default)]
struct Survey {
    steps: usize,
    /// By name.
    arrays: BTreeMap<String, Surveyed>,
    /// Each key's value at each step, which is null where it has none.
    metadata: BTreeMap<String, Vec<Value>>,
    unreadable: BTreeMap<String, String>,
    size_bytes: u64,
}

struct Surveyed {
    /// With its greatest length along each axis.
    largest: Array,
    /// For each axis, its length at each step, which is 0 where the array is missing.
    lengths: Vec<Vec<u64>>,
}

impl Survey {
    fn add(&mut self, index: usize, checkpoint: &Checkpoint) -> Result<()> {
        for array in arrays_of(checkpoint, &mut self.unreadable) {
            self.size_bytes += array.size_bytes();
            let first_sight =
                || Surveyed { largest: array.clone(), lengths: vec![vec![0; self.steps]; array.shape.len()] };
            let Surveyed { largest, lengths } = self.arrays.entry(array.name.clone()).or_insert_with(first_sight);
            if largest.element != array.element || largest.shape.len() != array.shape.len() {
                let (now, before) = (format!("{} {:?}", array.element, array.shape), &largest.element);
                let cause = format!("array {:?} is {now}, but was {before} {:?} before", array.name, largest.shape);
                return Err(Error::invalid(cause).in_file(checkpoint.path()));
            }
            for (axis, &length) in array.shape.iter().enumerate() {
                largest.shape[axis] = largest.shape[axis].max(length);
                lengths[axis][index] = length;
            }
        }
        for (key, _) in checkpoint.metadata_json() {
            let values = self.metadata.entry(key.into()).or_insert_with(|| vec![Value::Null; self.steps]);
            values[index] = checkpoint.metadata(key)?;
        }
        Ok(())
    }

    fn schema(&self, steps: &[u64], settings: &Settings) -> (Schema, Vec<Track>) {
        let arrays: Vec<Array> = self.arrays.values().map(|surveyed| surveyed.largest.clone()).collect();
        let mut step_name = STEP.to_owned();
        while self.arrays.contains_key(&step_name) {
            step_name.push('_');
        }
        let mut tracks = vec![Track::of(&step_name, steps)];
        for (name, Surveyed { lengths, .. }) in &self.arrays {
            for (axis, lengths) in lengths.iter().enumerate().filter(|(_, lengths)| varies(lengths)) {
                tracks.push(Track::of(&format!("{name}.length{axis}"), lengths));
            }
        }
        let mut schema = Schema::new().unlimited(&step_name);
        for (key, values) in &self.metadata {
            let is_name_free = *key != step_name && !self.arrays.contains_key(key);
            match Track::of_json(key, values).filter(|_| is_name_free) {
                Some(track) => tracks.push(track),
                None if varies(values) => schema = schema.attribute(key, attribute_of(&values.clone().into())),
                None => schema = schema.attribute(key, attribute_of(&values[0])),
            }
        }
        for track in &tracks {
            schema = schema.variable_of_type(&track.name, track.element.clone(), &[&step_name]);
        }
        (with_variables(schema, &arrays, Some(&step_name), settings), tracks)
    }
}

fn varies<T: PartialEq>(values: &[T]) -> bool {
    values.iter().any(|value| *value != values[0])
}

/// A variable with one number for each step of a series.
struct Track {
    name: String,
    element: ElementType,
    bytes: Vec<u8>,
}

impl Track {
    fn of<T: Element + bytemuck::Pod>(name: &str, values: &[T]) -> Self {
        Self { name: name.into(), element: ElementType::of::<T>(), bytes: bytemuck::cast_slice(values).to_vec() }
    }

    /// `None` unless every value is a number.
    fn of_json(name: &str, values: &[Value]) -> Option<Self> {
        fn all<T>(values: &[Value], as_number: fn(&Value) -> Option<T>) -> Option<Vec<T>> {
            values.iter().map(as_number).collect()
        }
        let signed = all(values, Value::as_i64).map(|numbers| Self::of(name, &numbers));
        let unsigned = || all(values, Value::as_u64).map(|numbers| Self::of(name, &numbers));
        let floats = || all(values, Value::as_f64).map(|numbers| Self::of(name, &numbers));
        signed.or_else(unsigned).or_else(floats)
    }

    fn add_to<'a>(&'a self, state: State<'a>, index: usize) -> State<'a> {
        let number_bytes = self.element.size_bytes() as usize;
        let number = Source::of_type(&self.bytes[index * number_bytes..][..number_bytes], &self.element);
        state.replicated_from(&self.name, &[], number)
    }
}
