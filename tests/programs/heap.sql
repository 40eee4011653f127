-- Fills, indexes and sorts a table in memory.
create table item(id integer primary key, name text, price real);
with recursive counter(id) as (select 1 union all select id + 1 from counter where id < 400000)
insert into item select id, printf('%0100d', id * 7919 % 400009), id * 0.5 from counter;
create index by_name on item(name);
select count(*) from (select name, sum(price) from item group by name order by 2);
