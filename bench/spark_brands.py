"""`brands` as Spark's own broadcast join: ORDERS BRANDS OUTPUT."""

import sys

from pyspark.sql import SparkSession, functions

spark = SparkSession.builder.getOrCreate()
orders = spark.read.csv(sys.argv[1], schema="id LONG, item STRING, price LONG", sep=" ")
brands = spark.read.csv(sys.argv[2], schema="id LONG, name STRING", sep=" ")
orders.join(functions.broadcast(brands), "id").write.csv(sys.argv[3], sep=" ")
spark.stop()
