-- dbt cannot see that fp_predict needs the model, so this line puts the fit first.
-- depends_on: {{ ref('measurements') }}

-- render() gives the table's name even under --empty, where ref alone gives a subquery.
FROM fp_predict('segments', '{{ ref("this_month").render() }}')
