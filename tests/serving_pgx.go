// Prints what pgx reads, for test_serve_drivers.py to judge.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v4/pgxpool"
)

func main() {
	pool, err := pgxpool.Connect(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	var day time.Time
	var price float64
	var tags []string
	err = pool.QueryRow(context.Background(),
		`SELECT $1::date + 1, price, tags FROM sales."Order lines" WHERE id = ANY($2) AND sold < $3 LIMIT $4`,
		time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC), []int32{1, 2}, time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), 5,
	).Scan(&day, &price, &tags)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(day.Format("2006-01-02"), price, tags, len(tags))
}
