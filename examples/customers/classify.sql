-- Run it in this folder. The first rule that fits an order counts.
WITH orders AS (
    SELECT year(c1) AS year, c6 AS department, c10 AS customer FROM 'detail'
)
SELECT year, department, kind, count(DISTINCT customer) AS customers
FROM (
    SELECT year, department, customer,
        CASE
            WHEN department = '服百事业部总和' AND (year - 1, customer) IN (SELECT c1, c2 FROM 'lists/total.csv')
                THEN '老用户'
            WHEN department <> '服百事业部总和' AND (year - 1, customer) IN (SELECT c1, c2 FROM 'lists/department.csv')
                THEN '老用户'
            WHEN (year - 1, customer) IN (SELECT c1, c2 FROM 'lists/book.csv')
                THEN '新用户-转化用户'
            WHEN NOT EXISTS (SELECT 1 FROM 'lists/everyone.csv' e WHERE e.c1 = o.year - 1 AND e.c2 = o.customer)
                THEN '新用户-新增用户'
            ELSE '其他'
        END AS kind
    FROM orders o
) classified
GROUP BY year, department, kind
ORDER BY year, department, kind
