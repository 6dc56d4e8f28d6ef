//! What a schema becomes in a file, and which schemas cannot be kept in one.

use fcoll::dataset::{Attribute, Compression, Schema};
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Communicator, Result};
use num_complex::Complex32;

use crate::support::on;

#[test]
fn a_schema_comes_back_as_it_was_declared() -> Result<()> {
    let schema = Schema::new().attribute("text", "Köln").attribute("empty", "").attribute("texts", ["a", ""]);
    let schema = schema.attribute("long", "x".repeat(100_000)).attribute("numbers", [1_u64, u64::MAX]);
    let schema = schema.dimension("x", 3).unlimited("time").dimension("nothing", 0).dimension("g/x", 4);
    let schema = schema.variable::<bool>("mask", ["time", "x"]).chunks([2, 3]).fill(true);
    let schema = schema.variable::<f32>("x", ["time"]).chunks([8]).compression(Compression::Zstd(5)).checksum(false);
    let schema = schema.variable::<Complex32>("z", ["x", "x"]).chunks([1, 2]).compression(Compression::Blosc(2));
    let schema = schema.variable::<i8>("void", ["nothing"]).checksum(false).variable::<u16>("one", []).checksum(false);
    let schema = schema.variable::<f64>("g/x", ["g/x"]).checksum(false).attribute("units", "m");
    let schema = schema.variable::<u32>("g/h/deep", ["time", "g/x"]).chunks([1, 4]).group("g/h").attribute("n", 1.5);
    let (comm, storage) = (Communicator::solo(), SimulatedStorage::new(0));
    for path in ["a.nc", "a.h5"] {
        on(&storage).create(&comm, path, &schema)?.close()?;
        let dataset = on(&storage).open(&comm, path)?;
        let found = dataset.schema();
        assert_eq!(found.attributes(), schema.attributes());
        assert_eq!(found.dimensions(), schema.dimensions());
        assert_eq!(found.groups(), schema.groups());
        assert_eq!(found.variables(), schema.variables());
    }
    Ok(())
}

#[test]
fn what_the_format_cannot_hold_is_refused_and_the_old_file_stays() -> Result<()> {
    let with_x = || Schema::new().dimension("x", 2);
    let cases = [
        (with_x().variable::<half::f16>("v", ["x"]), "variable \"v\": netCDF has no type for f16"),
        (with_x().variable::<u128>("v", ["x"]), "HDF5 has no type for u128"),
        (with_x().variable::<u8>("v", ["x"]).attribute("CLASS", "a"), "attribute \"CLASS\": HDF5 and netCDF-4 reserve"),
        (with_x().attribute("a", Attribute::from(&[0.0; 9000][..])), "attribute \"a\": its values take more than"),
        (with_x().group("x"), "a group and a dimension cannot have the same name"),
        (with_x().dimension("g/y", 2), "there is no group \"g\""),
        (with_x().group("g").dimension("g/y", 2).variable::<u8>("v", ["g/y"]), "belongs to another group"),
        (with_x().group(&["g"; 3000].join("/")), "its name has more than 4096 bytes"),
    ];
    let (comm, storage) = (Communicator::solo(), SimulatedStorage::new(0));
    storage.put("a.nc", b"old")?;
    for (schema, cause) in cases {
        let error = on(&storage).create(&comm, "a.nc", &schema).unwrap_err();
        assert!(error.cause().contains(cause), "{error}, not {cause}");
        assert_eq!(storage.contents("a.nc")?, b"old");
    }
    Ok(())
}
