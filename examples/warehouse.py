"""From a raw file to a scored table in a database, which then needs no Python.

It writes segments.json, segments.sql and shop.db to output/, and needs the `sql` extra.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl

import polars_kmeans as pk

customers = pl.read_csv(Path(__file__).parent.parent / "data/customers.csv")
output = Path("output")
output.mkdir(exist_ok=True)

# The analyst fits, reads the rules, names the segments and saves the model.
model = customers.cluster.fit(k=3).with_names({0: "Occasional", 1: "Loyal", 2: "Lapsed"})
print(customers.cluster.rules(model=model, max_leaves=3))
model.save(output / "segments.json")

# The warehouse team needs only that file.
query = pk.KMeansModel.load(output / "segments.json").to_sql("customers", "sqlite")
(output / "segments.sql").write_text(query, "utf-8")

(output / "shop.db").unlink(missing_ok=True)
with closing(sqlite3.connect(output / "shop.db")) as database, database:
    database.execute(f"CREATE TABLE customers ({', '.join(customers.columns)})")
    database.executemany("INSERT INTO customers VALUES (?, ?, ?, ?, ?, ?)", customers.iter_rows())
    database.execute(f"CREATE TABLE scored AS {query}")
    scored = pl.read_database("SELECT customer_id, cluster FROM scored", database)

both = customers.cluster.predict(model).join(scored, "customer_id", suffix="_in_sql")
n_same = both["cluster"].cast(pl.String).eq_missing(both["cluster_in_sql"]).sum()
print(f"\n{n_same:,} of {customers.height:,} labels in the database are those of predict.")
