description: Load the orders, find the customers behind them, and export one day's orders.
parameters:
  - {name: day, type: date, default: 2026-12-01}
environment:
  next_day: "{{ day + days(1) }}"
targets:
  day-sheet:
    kind: export
    path: "exports/{{ day }}"
    format: csv
    database: final
    collection: order
    query: >-
      cts.andQuery([cts.jsonPropertyRangeQuery('placed', '>=', '{{ day }}'),
                    cts.jsonPropertyRangeQuery('placed', '<', '{{ next_day }}')])
  customers:
    kind: run
    flow: customers
    steps: [2, 3, 4]
  orders:
    kind: import
    paths: [samples]
    flow: orders
