FROM apache/airflow:3.4.1-python3.14

COPY --chown=airflow:0 . /opt/mapfold
RUN pip install --no-cache-dir --constraint /opt/mapfold/constraints.txt "/opt/mapfold[cluster,geo,jieba]"
