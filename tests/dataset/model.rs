//! Random schemas, decompositions and calls in every format, against arrays in memory.

use std::path::Path;

use fastrand::Rng;
use fcoll::dataset::{Compression, Dataset, DatasetOptions, Format, Restore, Schema, State};
use fcoll::{Communicator, ElementType, Hints, Primitive, Result};

use crate::parts::{Listed, decomposition};
use crate::support::{FORMATS, are_same, directory, run, seeds, whole};

/// Every value fits every type, and none is this.
const GHOST: f64 = 127.0;

#[derive(Clone)]
struct Array {
    name: String,
    has_steps: bool,
    fixed_shape: Vec<u64>,
    fill: f64,
    values: Vec<f64>,
}

/// Every rank keeps the whole model, and draws the same random numbers.
#[derive(Clone)]
struct Model {
    random: Rng,
    arrays: Vec<Array>,
    steps: u64,
}

impl Array {
    fn step_elements(&self) -> usize {
        self.fixed_shape.iter().product::<u64>() as usize
    }

    /// The shape of `steps` steps, or of one step without its axis.
    fn shape(&self, steps: Option<u64>) -> Vec<u64> {
        steps.filter(|_| self.has_steps).into_iter().chain(self.fixed_shape.iter().copied()).collect()
    }

    fn offset_of(&self, step: u64) -> usize {
        if self.has_steps { step as usize * self.step_elements() } else { 0 }
    }
}

/// `longest` bounds the lengths of the dimensions.
fn random_schema(random: &mut Rng, format: Format, longest: u64) -> (Schema, Vec<Array>) {
    let mut schema = Schema::new().unlimited("time");
    let mut arrays = Vec::new();
    for number in 0..random.usize(1..4) {
        let has_steps = number == 0 || random.bool();
        let fixed_shape: Vec<u64> = (0..random.usize(..4)).map(|_| random.u64(1..=longest)).collect();
        let mut dimensions: Vec<String> = has_steps.then(|| "time".into()).into_iter().collect();
        for (axis, &length) in fixed_shape.iter().enumerate() {
            dimensions.push(format!("d{number}_{axis}"));
            schema = schema.dimension(format!("d{number}_{axis}"), length);
        }
        let has_groups = format != Format::NetcdfClassic;
        let name = if has_groups && random.bool() { format!("group/v{number}") } else { format!("v{number}") };
        let primitive = random.choice([Primitive::U8, Primitive::I16, Primitive::F32, Primitive::F64]).unwrap();
        let dimensions: Vec<&str> = dimensions.iter().map(String::as_str).collect();
        schema = schema.variable_of_type(&name, ElementType::Number(primitive), &dimensions);

        let mut fill = if matches!(primitive, Primitive::F32 | Primitive::F64) { f64::NAN } else { 0.0 };
        if random.bool() {
            fill = 111.0;
            schema = schema.fill(111_u8);
        }
        let compressions = [Compression::None, Compression::Default, Compression::Zstd(1), Compression::Deflate(1)];
        schema = schema.compression(random.choice(compressions).unwrap()).checksum(random.bool());
        if random.u8(..4) > 0 {
            let lengths = has_steps.then_some(3).into_iter().chain(fixed_shape.iter().copied());
            let chunks: Vec<u64> = lengths.map(|length| random.u64(length.div_ceil(4)..=length)).collect();
            schema = schema.chunks(chunks.clone());
            if random.bool() {
                schema = schema.shards(chunks.iter().map(|length| length * random.u64(1..4)).collect::<Vec<_>>());
            }
        }
        let mut array = Array { name, has_steps, fixed_shape, fill, values: Vec::new() };
        if !has_steps {
            array.values = vec![fill; array.step_elements()];
        }
        arrays.push(array);
    }
    (schema, arrays)
}

impl Model {
    fn set_steps(&mut self, steps: u64) {
        self.steps = steps;
        for array in self.arrays.iter_mut().filter(|array| array.has_steps) {
            array.values.resize(array.offset_of(steps), array.fill);
        }
    }

    fn any_call(&mut self, comm: &Communicator, dataset: &mut Dataset) -> Result<()> {
        match self.random.u8(..12) {
            0..=5 => self.write(comm, dataset)?,
            6..=8 => self.read(comm, dataset)?,
            9 | 10 => dataset.sync()?,
            _ => {
                let steps = self.random.u64(..=self.steps);
                self.set_steps(steps);
                dataset.truncate(steps)?;
            }
        }
        assert_eq!(dataset.steps(), self.steps);
        Ok(())
    }

    /// Array 0, which has steps, and some of the others.
    fn some_arrays(&mut self) -> Vec<usize> {
        (0..self.arrays.len()).filter(|&number| number == 0 || self.random.bool()).collect()
    }

    fn write(&mut self, comm: &Communicator, dataset: &mut Dataset) -> Result<()> {
        let is_append = self.random.bool();
        let first_step = if is_append { self.steps } else { self.random.u64(..self.steps + 2) };
        let steps = self.random.bool().then(|| self.random.u64(1..4));
        self.set_steps(self.steps.max(first_step + steps.unwrap_or(1)));

        let mut own = Vec::new();
        for number in self.some_arrays() {
            let array = &mut self.arrays[number];
            let offset = array.offset_of(first_step);
            let parts = decomposition(&mut self.random, &array.shape(steps), comm.size(), false);
            for (rank, Listed { part, slots }) in parts.into_iter().enumerate() {
                let salt = self.random.u64(..100);
                let value = |index: u64| ((index * 7 + salt) % 100) as f64;
                slots.iter().flatten().for_each(|&index| array.values[offset + index as usize] = value(index));
                if rank == comm.rank() {
                    let data: Vec<f64> = slots.iter().map(|slot| slot.map_or(GHOST, value)).collect();
                    own.push((array.name.clone(), part, data));
                }
            }
        }
        // Ranks may name the arrays in any order.
        let turn = comm.rank() % own.len();
        own.rotate_left(turn);
        let state = own.iter().fold(State::new(), |state, (name, part, data)| state.array(name, part, data));
        match (is_append, self.random.bool()) {
            (true, true) => dataset.append_in_background(state),
            (true, false) => dataset.append(state),
            (false, _) => dataset.write_at(first_step, state),
        }
    }

    fn read(&mut self, comm: &Communicator, dataset: &mut Dataset) -> Result<()> {
        if self.steps == 0 {
            return Ok(());
        }
        let first_step = self.random.u64(..self.steps);
        let steps = self.random.bool().then(|| self.random.u64(1..=self.steps - first_step));
        let (mut own, mut expected) = (Vec::new(), Vec::new());
        for array in &self.arrays {
            let mut parts = decomposition(&mut self.random, &array.shape(steps), comm.size(), true);
            let Listed { part, slots } = parts.swap_remove(comm.rank());
            // Ranks may want different arrays.
            if self.random.u64(..) >> comm.rank() & 3 > 0 {
                let value = |index: u64| array.values[array.offset_of(first_step) + index as usize];
                expected.push(slots.iter().map(|slot| slot.map_or(GHOST, value)).collect::<Vec<_>>());
                own.push((&array.name, part, vec![GHOST; slots.len()]));
            }
        }
        let request = own.iter_mut().fold(Restore::new(), |all, (name, part, data)| all.array(*name, part, data));
        dataset.read_at(first_step, request)?;
        for ((name, part, data), expected) in own.iter().zip(&expected) {
            assert!(are_same(data, expected), "{name} from step {first_step}: {part:?}");
        }
        Ok(())
    }

    fn check_all(&self, dataset: &mut Dataset) {
        assert_eq!(dataset.steps(), self.steps);
        for array in &self.arrays {
            assert!(are_same(&whole(dataset, &array.name), &array.values), "{} differs", array.name);
        }
    }
}

/// Three runs on different numbers of ranks, each of which goes on where the last stopped.
fn check_case(path: &Path, options: &DatasetOptions, schema: &Schema, mut model: Model, calls: usize) {
    for _ in 0..3 {
        let ranks = model.random.usize(1..6);
        let hints = if model.random.bool() { Hints::new() } else { Hints::new().set("num_io_procs", 2) };
        let options = options.clone().hints(hints);
        let mut models = run(ranks, |comm| {
            let mut model = model.clone();
            let mut dataset = options.open_or_create(comm, path, schema)?;
            (0..calls).try_for_each(|_| model.any_call(comm, &mut dataset))?;
            dataset.close()?;
            Ok(model)
        });
        model = models.swap_remove(0);
        run(2, |comm| {
            model.check_all(&mut options.open(comm, path)?);
            Ok(())
        });
    }
}

fn check_seeds(count: u64, longest: u64, calls: usize) {
    for (seed, &format) in seeds(count).flat_map(|seed| FORMATS.iter().map(move |format| (seed, format))) {
        println!("seed {seed} in {format}");
        let mut random = Rng::with_seed(seed);
        let (schema, arrays) = random_schema(&mut random, format, longest);
        let directory = directory();
        let options = Dataset::options().format(format);
        check_case(&directory.path().join("data"), &options, &schema, Model { random, arrays, steps: 0 }, calls);
    }
}

#[test]
fn small_arrays_follow_the_model() {
    check_seeds(40, 9, 8);
}

#[test]
fn arrays_of_several_windows_follow_the_model() {
    check_seeds(4, 90, 4);
}

fn check_one_variable(columns: u64, chunk_shape: [u64; 3], calls: usize) {
    for (seed, &format) in seeds(1).flat_map(|seed| FORMATS.iter().map(move |format| (seed, format))) {
        let schema = Schema::new().unlimited("time").dimension("y", 30).dimension("x", columns);
        let schema = schema.variable::<f64>("v", ["time", "y", "x"]).chunks(chunk_shape);
        let array =
            Array { name: "v".into(), has_steps: true, fixed_shape: vec![30, columns], fill: f64::NAN, values: vec![] };
        let directory = directory();
        let model = Model { random: Rng::with_seed(seed), arrays: vec![array], steps: 0 };
        check_case(&directory.path().join("data"), &Dataset::options().format(format), &schema, model, calls);
    }
}

#[test]
fn chunks_that_fill_a_window_follow_the_model() {
    check_one_variable(4096, [1, 20, 4096], 3);
}

#[test]
fn chunks_longer_than_a_window_follow_the_model() {
    check_one_variable(7000, [4, 20, 7000], 2);
}
