"""The five stages and the publisher. They are independent of any particular job and of Airflow."""
