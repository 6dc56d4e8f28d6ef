"""same_datasets.py PATH...: has xarray open runs of the weather example, which must all be identical."""

import sys

import numpy as np
import xarray as xr


def load(path: str) -> xr.Dataset:
    dataset = xr.load_dataset(path, engine="zarr" if path.endswith(".zarr") else "netcdf4")
    # Zarr has no unlimited dimension of its own, so fcoll names it in an attribute.
    dataset.attrs.pop("unlimited_dimension", None)
    return dataset


def main() -> None:
    first = load(sys.argv[1])
    temperature = first["temperature"]
    assert temperature.dims == ("time", "lat", "lon") and temperature.attrs["units"] == "K"
    hours = (first["time"].values - np.datetime64("2027-01-01")) / np.timedelta64(1, "h")
    assert hours.tolist() == list(range(12))
    assert ((temperature > 230) & (temperature < 340)).all() and (temperature.diff("time") != 0).any()
    for path in sys.argv[2:]:
        xr.testing.assert_identical(load(path), first)
    print(f"{len(sys.argv) - 1} datasets are identical")


if __name__ == "__main__":
    main()
