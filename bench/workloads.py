"""The race's workloads: how each one's files are made, and the job as each tool is told it."""

from dataclasses import replace

from retention import retention
from shapes import Table, Workload

WORDS = "['shampoo','novel','phone','desk','noodles','ipad','notebook','computer','clothes','pen','pizza']"
DEPARTMENTS = "['服装事业部','鞋靴事业部','家居事业部','母婴事业部','美妆事业部','食品事业部']"
TOTAL = "服百事业部总和"

ORDER = Table(
    "purchase.txt",
    20_000_000,
    f"""
    1 + pick(i, 1, 1000) AS id, {WORDS}[1 + pick(i, 2, 11)] AS item, 1 + pick(i, 3, 6000) AS price""",
    " ",
    False,
)
BRAND = Table(
    "brand.txt", 1000, "i + 1 AS id, ['京东','淘宝','亚马逊'][1 + i % 3] || i AS name", " ", False, grows=False
)

EVENT_COLUMNS = f"""
    i AS event_id, TIMESTAMP '2026-01-01' + to_seconds(pick(i, 1, 31536000)) AS happened,
    'C' || lpad(pick(i, 2, scaled(550000))::TEXT, 8, '0') AS customer_id,
    ['view','cart','buy','return'][1 + pick(i, 3, 4)] AS action,
    '/shop/' || {WORDS}[1 + pick(i, 4, 11)] || '/' || pick(i, 5, 1000000) AS path,
    (pick(i, 6, 99999) / 100)::DECIMAL(9, 2) AS amount, 1 + pick(i, 7, 9) AS quantity,
    CASE WHEN pick(i, 8, 500) = 0 THEN 'ring twice' || chr(10) || 'then wait'
         WHEN pick(i, 8, 50) = 1 THEN 'the 27" one'
         WHEN pick(i, 8, 5) = 2 THEN 'gift, wrap it' ELSE 'no remarks' END AS note,
    substr(md5(i::TEXT), 1, 20) AS visit"""
EVENTS = Table("events.csv", 3_000_000, EVENT_COLUMNS, ",", True)
EVENTS_GZ = Table("packed.csv.gz", 3_000_000, EVENT_COLUMNS, ",", True)
CUSTOMERS = Table(
    "customers.csv",
    500_000,
    """
    'C' || lpad(i::TEXT, 8, '0') AS customer_id, 'Name ' || substr(md5(i::TEXT), 1, 9) AS name,
    ['Berlin','São Paulo','北京','Austin, TX'][1 + pick(i, 1, 4)] AS city,
    ['gold','silver','basic'][1 + pick(i, 2, 3)] AS tier""",
    ",",
    True,
)

SALES = Table(
    "sales.tsv",
    7_000_000,
    """
    i AS sale_id, DATE '2020-01-01' + pick(i, 1, 2557)::INT AS day, pick(i, 2, 1000) AS store_id,
    'SKU-' || skewed(i, 3, scaled(200000)) AS sku, 1 + pick(i, 4, 20) AS units,
    pick(i, 5, 100000) AS cents, ['card','cash','voucher'][1 + pick(i, 6, 3)] AS paid_by""",
    "\t",
    True,
)
STORES = Table(
    "stores.tsv",
    1000,
    """
    i AS store_id, 'Store ' || i AS store,
    ['north','south','east','west','centre'][1 + pick(i, 1, 5)] AS region""",
    "\t",
    True,
    grows=False,
)
PRODUCTS = Table(
    "products.tsv",
    200_000,
    f"""
    'SKU-' || i AS sku, {WORDS}[1 + pick(i, 1, 11)] AS category, 'Maker ' || pick(i, 2, 900) AS maker""",
    "\t",
    True,
)
DAYS = Table(
    "days.tsv",
    2557,
    """
    DATE '2020-01-01' + i::INT AS day, 'FY' || year(DATE '2020-01-01' + i::INT) AS fiscal_year""",
    "\t",
    True,
    grows=False,
)

HITS = Table(
    "hits.tsv",
    4_000_000,
    f"""
    1767225600 + i AS second, md5(pick(i, 1, scaled(10000000))::TEXT) AS device,
    '10.' || pick(i, 2, 256) || '.' || pick(i, 3, 256) || '.' || pick(i, 4, 256) AS address,
    'GET /api/v2/' || {WORDS}[1 + pick(i, 5, 11)] || '?page=' || pick(i, 6, 400) AS request,
    [200, 200, 200, 304, 404][1 + pick(i, 7, 5)] AS status""",
    "\t",
    False,
)
BLOCKED = Table("blocked.tsv", 1_000_000, "md5((i * 10)::TEXT) AS device", "\t", False)

PAYMENTS = Table(
    "payments.tsv",
    8_000_000,
    """
    i AS payment_id, 1000003 * pick(i, 1, scaled(5500000)) AS account_id, pick(i, 2, 500000) AS cents""",
    "\t",
    True,
)
ACCOUNTS = Table(
    "accounts.tsv",
    5_000_000,
    """
    1000003 * i AS account_id, substr(md5(i::TEXT), 1, 12) AS owner, pick(i, 1, 200) AS branch""",
    "\t",
    True,
)

DETAIL = Table(
    "detail.tsv",
    3_500_000,
    f"""
    DATE '2015-01-01' + pick(i, 1, 731)::INT AS day, pick(i, 2, 30) AS app_id,
    substr(md5(i::TEXT), 1, 24) AS permanent_id, pick(i, 3, 9000000) AS product_id, 'APP全站' AS site,
    CASE WHEN i % 2 = 0 THEN '{TOTAL}' ELSE {DEPARTMENTS}[1 + pick(i, 4, 6)] END AS department,
    30000000000 + i AS order_id, (pick(i, 5, 99999) / 100)::DECIMAL(9, 2) AS price,
    1 + pick(i, 6, 5) AS quantity, 10000000 + skewed(i, 7, scaled(1000000)) AS customer""",
    "\t",
    False,
)


def buyers(file: str, rows: int, salt: int, department: str) -> Table:
    return Table(
        file,
        rows,
        f"""
        2014 + i % 2 AS yr, 10000000 + pick(i, {salt}, scaled(1000000)) AS customer,
        {department} AS department""",
        "\t",
        False,
    )


BOOK = buyers("book.tsv", 500_000, 11, "'图书事业部'")
FUBAI_ALL = buyers("fubai_all.tsv", 400_000, 12, f"'{TOTAL}'")
FUBAI = buyers("fubai.tsv", 400_000, 12, f"{DEPARTMENTS}[1 + pick(i, 13, 6)]")
EVERYONE = buyers("everyone.tsv", 1_000_000, 11, "'全站'")

COHORT_SQL = f"""
SELECT yr, department, kind, count(DISTINCT customer) AS customers
FROM (
    SELECT yr, department, customer,
        CASE WHEN department = '{TOTAL}' AND EXISTS (SELECT 1 FROM fubai_all s
                 WHERE s.yr = o.yr - 1 AND s.customer = o.customer) THEN 'returning'
             WHEN EXISTS (SELECT 1 FROM fubai s WHERE s.yr = o.yr - 1
                 AND s.customer = o.customer AND s.department = o.department) THEN 'returning'
             WHEN EXISTS (SELECT 1 FROM book s
                 WHERE s.yr = o.yr - 1 AND s.customer = o.customer) THEN 'converted'
             WHEN NOT EXISTS (SELECT 1 FROM everyone s
                 WHERE s.yr = o.yr - 1 AND s.customer = o.customer) THEN 'new'
             ELSE 'other' END AS kind
    FROM (SELECT CAST(substr(CAST(day AS VARCHAR), 1, 4) AS BIGINT) AS yr, department, customer
          FROM detail) o
) c
GROUP BY yr, department, kind"""

# ClickHouse is far faster on tuple IN than on correlated EXISTS.
COHORT_CLICKHOUSE = f"""
SELECT toInt64(toYear(day)) AS y, department,
    multiIf(department = '{TOTAL}' AND (y - 1, customer) IN (SELECT yr, customer FROM fubai_all), 'returning',
            (y - 1, customer, department) IN (SELECT yr, customer, department FROM fubai), 'returning',
            (y - 1, customer) IN (SELECT yr, customer FROM book), 'converted',
            (y - 1, customer) NOT IN (SELECT yr, customer FROM everyone), 'new', 'other') AS kind,
    uniqExact(customer)
FROM detail GROUP BY y, department, kind"""

COHORT_POLARS = f"""(
    detail.select(y=pl.col('day').str.slice(0, 4).cast(pl.Int64), department='department', customer='customer')
    .with_columns(yr=pl.col('y') - 1)
    .join(fubai_all.select('yr', 'customer').unique().with_columns(a=True), on=['yr', 'customer'], how='left')
    .join(fubai.unique().with_columns(f=True), on=['yr', 'customer', 'department'], how='left')
    .join(book.select('yr', 'customer').unique().with_columns(b=True), on=['yr', 'customer'], how='left')
    .join(everyone.select('yr', 'customer').unique().with_columns(e=True), on=['yr', 'customer'], how='left')
    .with_columns(kind=pl.when((pl.col('department') == '{TOTAL}') & pl.col('a') | pl.col('f'))
        .then(pl.lit('returning')).when(pl.col('b')).then(pl.lit('converted'))
        .when(pl.col('e').is_null()).then(pl.lit('new')).otherwise(pl.lit('other')))
    .group_by('y', 'department', 'kind').agg(pl.col('customer').n_unique()))"""

ROLLUP_SQL = """
SELECT region, category, count(*) AS n, sum(units * cents) AS revenue
FROM sales JOIN stores ON sales.store_id = stores.store_id JOIN products ON sales.sku = products.sku
WHERE paid_by <> 'voucher' GROUP BY region, category"""

SIDE = "::columns=yr,customer,department"
DETAIL_NAMES = "day,app_id,permanent_id,product_id,site,department,order_id,price,quantity,customer"


def enrich(events: Table) -> Workload:
    return Workload(
        [events, CUSTOMERS],
        ["join", events.file, "--left", "customers.csv", "--on", "customer_id"],
        f"SELECT e.*, name, city, tier FROM {events.name} e LEFT JOIN customers c ON e.customer_id = c.customer_id",
        f"{events.name}.join(customers, on='customer_id', how='left')",
        ",",
        True,
        {"xan": f"xan join --left --drop-key right customer_id {events.file} customers.csv"},
    )


def stored_as(extension: str) -> Workload:
    """The star join, with every table and the output in another format."""
    tables = [replace(t, file=f"{t.name}.{extension}") for t in [SALES, STORES, PRODUCTS, DAYS]]
    star = WORKLOADS["star"]
    line = [word.replace(".tsv", f".{extension}") for word in star.mapjoin]
    return replace(star, tables=tables, mapjoin=line, shell={}, output=f"out.{extension}")


PRICES = Table(
    "prices.tsv",
    1_000_000,
    """
    'SKU-' || i // 5 AS sku, DATE '2019-06-01' + (i % 5 * 500 + pick(i, 1, 500))::INT AS since,
    pick(i, 2, 9000) AS list_cents""",
    "\t",
    True,
)
VISITS = Table("visits.tsv", 5_000_000, "i AS visit_id, pick(i, 1, scaled(300000) * 10000) AS address", "\t", True)
NETWORKS = Table(
    "networks.tsv",
    300_000,
    """
    i * 10000 AS low, i * 10000 + pick(i, 1, 10000) AS high, 'Place ' || pick(i, 2, 5000) AS place""",
    "\t",
    True,
)


NESTED = replace(NETWORKS, file="nested.tsv", select=NETWORKS.select.replace("1, 10000", "1, 15000"))

WORKLOADS = {
    "brands": Workload(
        [ORDER, BRAND],
        ["join", "purchase.txt", "--inner", "brand.txt", "--on", "1"],
        "SELECT p.*, b.name FROM purchase p JOIN brand b ON p.id = b.id",
        "purchase.join(brand, on='id')",
        " ",
        False,
        {
            "tsv-join": "tsv-join --delimiter ' ' -f brand.txt -k 1 -a 2 purchase.txt",
            "mawk": "mawk 'NR == FNR {b[$1] = $2; next} $1 in b {print $0, b[$1]}' brand.txt purchase.txt",
        },
    ),
    "enrich": enrich(EVENTS),
    "gzip": enrich(EVENTS_GZ),
    "star": Workload(
        [SALES, STORES, PRODUCTS, DAYS],
        [
            "join",
            "sales.tsv",
            "--inner",
            "stores.tsv",
            "--on",
            "store_id",
            "--inner",
            "products.tsv",
            "--on",
            "sku",
            "--inner",
            "days.tsv",
            "--on",
            "day",
        ],
        """SELECT s.*, store, region, category, maker, fiscal_year FROM sales s
           JOIN stores t ON s.store_id = t.store_id JOIN products p ON s.sku = p.sku
           JOIN days d ON s.day = d.day""",
        "sales.join(stores, on='store_id').join(products, on='sku').join(days, on='day')",
        "\t",
        True,
        {
            "tsv-join": "tsv-join -H -f stores.tsv -k store_id -a 2,3 sales.tsv"
            " | tsv-join -H -f products.tsv -k sku -a 2,3 | tsv-join -H -f days.tsv -k day -a 2"
        },
    ),
    "blocklist": Workload(
        [HITS, BLOCKED],
        ["join", "hits.tsv", "--anti", "blocked.tsv", "--on", "2=1"],
        "SELECT h.* FROM hits h LEFT ANTI JOIN blocked b ON h.device = b.device",
        "hits.join(blocked, on='device', how='anti')",
        "\t",
        False,
        {"tsv-join": "tsv-join -e -f blocked.tsv -k 1 -d 2 hits.tsv"},
    ),
    "biglookup": Workload(
        [PAYMENTS, ACCOUNTS],
        ["join", "payments.tsv", "--inner", "accounts.tsv", "--on", "account_id"],
        "SELECT p.*, owner, branch FROM payments p JOIN accounts a ON p.account_id = a.account_id",
        "payments.join(accounts, on='account_id')",
        "\t",
        True,
        {"tsv-join": "tsv-join -H -f accounts.tsv -k account_id -a 2,3 payments.tsv"},
    ),
    "rollup": Workload(
        [SALES, STORES, PRODUCTS],
        [
            "sql",
            ROLLUP_SQL,
            "-t",
            "sales=sales.tsv",
            "-t",
            "stores=stores.tsv",
            "-t",
            "products=products.tsv",
            "--to",
            "tsv",
        ],
        ROLLUP_SQL,
        """sales.filter(pl.col('paid_by') != 'voucher').join(stores, on='store_id').join(products, on='sku')
           .group_by('region', 'category').agg(pl.len(), (pl.col('units') * pl.col('cents')).sum())""",
        "\t",
        True,
    ),
    "cohort": Workload(
        [DETAIL, BOOK, FUBAI_ALL, FUBAI, EVERYONE],
        [
            "sql",
            COHORT_SQL,
            "-t",
            f"detail=detail.tsv::columns={DETAIL_NAMES}",
            "-t",
            f"book=book.tsv{SIDE}",
            "-t",
            f"fubai_all=fubai_all.tsv{SIDE}",
            "-t",
            f"fubai=fubai.tsv{SIDE}",
            "-t",
            f"everyone=everyone.tsv{SIDE}",
            "--to",
            "tsv",
        ],
        COHORT_SQL,
        COHORT_POLARS,
        "\t",
        True,
        clickhouse=COHORT_CLICKHOUSE,
    ),
}
WORKLOADS |= {
    "retention": retention(DETAIL, f"{DETAIL.file}::columns={DETAIL_NAMES}", "year", "食品事业部"),
    "parquet": stored_as("parquet"),
    "jsonl": stored_as("jsonl"),
    "asof": Workload(
        [SALES, PRICES],
        ["join", "sales.tsv", "--left", "prices.tsv", "--on", "sku", "--asof", "day=since"],
        "SELECT s.*, since, list_cents FROM sales s ASOF LEFT JOIN prices p ON s.sku = p.sku AND s.day >= p.since",
        """sales.with_columns(pl.col('day').str.to_date('%F')).sort('day')
           .join_asof(prices.with_columns(pl.col('since').str.to_date('%F')).sort('since'),
                      left_on='day', right_on='since', by='sku', check_sortedness=False)""",
        "\t",
        True,
        engines=("duckdb", "polars"),
    ),
    "range": Workload(
        [VISITS, NESTED],
        ["join", "visits.tsv", "--inner", "nested.tsv", "--between", "address=low,high"],
        "SELECT * FROM visits JOIN nested ON address BETWEEN low AND high",
        "visits.join_where(nested, pl.col('address') >= pl.col('low'), pl.col('address') <= pl.col('high'))",
        "\t",
        True,
        engines=("duckdb", "polars"),
    ),
    # Where ranges are known not to overlap, the peers have a faster way: an as-of join and a filter.
    "disjoint": Workload(
        [VISITS, NETWORKS],
        ["join", "visits.tsv", "--inner", "networks.tsv", "--between", "address=low,high"],
        "SELECT * FROM visits ASOF JOIN networks ON address >= low WHERE address <= high",
        """visits.sort('address').join_asof(networks.sort('low'), left_on='address', right_on='low')
           .filter(pl.col('address') <= pl.col('high'))""",
        "\t",
        True,
        engines=("duckdb", "polars"),
    ),
}
