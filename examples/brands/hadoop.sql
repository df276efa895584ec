-- The layout of the classic Hadoop job: the id, a tab, and the other cells separated by spaces.
SELECT o.c1, concat_ws(' ', b.c2, o.c2, o.c3)
FROM 'examples/brands/order.txt' o
LEFT JOIN 'examples/brands/brand.txt' b ON o.c1 = b.c1
ORDER BY o.c1
